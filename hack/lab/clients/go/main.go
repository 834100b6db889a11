// Applications that use go-redis and valkey-go. hack/lab/src/clients.rs describes what they print.
package main

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"log"
	"net"
	"os"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/valkey-io/valkey-go"
)

var (
	ctx      = context.Background()
	mode     = os.Getenv("MODE")
	address  = net.JoinHostPort(os.Getenv("HOST"), os.Getenv("PORT"))
	password = os.Getenv("PASSWORD")
	sentinel = net.JoinHostPort(os.Getenv("SENTINEL_HOST"), os.Getenv("SENTINEL_PORT"))
)

func sentinels() []string {
	return strings.Split(cmp.Or(os.Getenv("EXTERNAL_SENTINELS"), sentinel), ",")
}

func tlsConfig() *tls.Config {
	if os.Getenv("SSL") == "" {
		return nil
	}
	return &tls.Config{}
}

func goRedis() func(key string) error {
	options := &redis.UniversalOptions{Addrs: []string{address}, Password: password, IsClusterMode: mode == "shards", TLSConfig: tlsConfig()}
	if mode == "sentinel" {
		options.Addrs, options.MasterName, options.SentinelPassword = sentinels(), os.Getenv("SENTINEL_MASTER"), password
	}
	client := redis.NewUniversalClient(options)
	go func() {
		for range client.Subscribe(ctx, "go-redis").Channel() {
			fmt.Println("heard")
		}
	}()
	return func(key string) error {
		if err := client.Set(ctx, key, 1, 0).Err(); err != nil {
			return err
		}
		return client.Publish(ctx, "go-redis", key).Err()
	}
}

func valkeyGo() func(key string) error {
	options := valkey.ClientOption{InitAddress: []string{address}, Password: password, TLSConfig: tlsConfig()}
	if mode == "sentinel" {
		options.InitAddress = sentinels()
		options.Sentinel = valkey.SentinelOption{MasterSet: os.Getenv("SENTINEL_MASTER"), Password: password, TLSConfig: tlsConfig()}
	}
	client, err := valkey.NewClient(options)
	if err != nil {
		log.Fatal(err)
	}
	return func(key string) error { return client.Do(ctx, client.B().Set().Key(key).Value("1").Build()).Error() }
}

func main() {
	library := os.Args[1]
	write := map[string]func() func(string) error{"go-redis": goRedis, "valkey-go": valkeyGo}[library]()
	for number := 0; ; number++ {
		key := fmt.Sprint(os.Getenv("KEY_PREFIX"), library, ":", number)
		if err := write(key); err != nil {
			fmt.Println("failed", err)
		} else {
			fmt.Println("wrote", key)
		}
		time.Sleep(50 * time.Millisecond)
	}
}

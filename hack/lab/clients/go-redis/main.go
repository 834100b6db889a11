// An application that uses go-redis at its defaults. hack/lab/src/clients.rs describes what it prints.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/redis/go-redis/v9"
)

func main() {
	options, err := redis.ParseClusterURL(os.Getenv("URI"))
	if err != nil {
		log.Fatal(err)
	}
	ctx, client := context.Background(), redis.NewClusterClient(options)
	go func() {
		for range client.Subscribe(ctx, "go-redis").Channel() {
			fmt.Println("heard")
		}
	}()
	for number := 0; ; number++ {
		key := fmt.Sprint("go-redis:", number)
		if err := client.Set(ctx, key, 1, 0).Err(); err != nil {
			fmt.Println("failed", err)
		} else {
			fmt.Println("wrote", key)
			client.Publish(ctx, "go-redis", key)
		}
		time.Sleep(20 * time.Millisecond)
	}
}

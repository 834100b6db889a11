// What the Node applications share. hack/lab/src/clients.rs describes what they print.
import { setTimeout } from "node:timers/promises";
import { Cluster, Redis } from "ioredis";

export const env = process.env;
export const mode = env.MODE;
export const ssl = "SSL" in env;

export function sentinels() {
  const addresses = (env.EXTERNAL_SENTINELS ?? `${env.SENTINEL_HOST}:${env.SENTINEL_PORT}`).split(",");
  return addresses.map((address) => address.split(":")).map(([host, port]) => ({ host, port: Number(port) }));
}

export function connectIoredis(options = {}) {
  const password = env.PASSWORD;
  const tls = ssl ? {} : undefined;
  let client;
  if (mode === "sentinel") {
    client = new Redis({
      sentinels: sentinels(),
      name: env.SENTINEL_MASTER,
      sentinelPassword: password,
      password,
      tls,
      sentinelTLS: tls,
      enableTLSForSentinelMode: ssl,
      ...options,
    });
  } else if (mode === "shards") {
    client = new Cluster([{ host: env.HOST, port: Number(env.PORT) }], {
      redisOptions: { password, tls, ...options },
      // By default it connects to the first name's IP address, which no certificate covers.
      ...(ssl && { dnsLookup: (host, done) => done(null, host) }),
    });
  } else {
    client = new Redis(env.URI, options);
  }
  return client.on("error", logError);
}

export function logError(error) {
  console.error(String(error));
}

export async function repeat(milliseconds, step) {
  for (let number = 0; ; number++) {
    await step(number).catch((error) => console.log("failed", String(error)));
    await setTimeout(milliseconds);
  }
}

// What the Node applications share. hack/lab/src/clients.rs describes what they print.
import { setTimeout } from "node:timers/promises";
import { Cluster, Redis } from "ioredis";

export const env = process.env;
export const mode = env.MODE;

export function connectIoredis(options = {}) {
  const password = env.PASSWORD;
  let client;
  if (mode === "sentinel") {
    client = new Redis({
      sentinels: [{ host: env.SENTINEL_HOST, port: Number(env.SENTINEL_PORT) }],
      name: env.SENTINEL_MASTER,
      sentinelPassword: password,
      password,
      ...options,
    });
  } else if (mode === "shards") {
    client = new Cluster([{ host: env.HOST, port: Number(env.PORT) }], { redisOptions: { password, ...options } });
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

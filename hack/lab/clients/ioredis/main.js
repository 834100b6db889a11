// An application that uses ioredis at its defaults. hack/lab/src/clients.rs describes what it prints.
import { setTimeout } from "node:timers/promises";
import { Cluster } from "ioredis";

const { hostname: host, port, password } = new URL(process.env.URI);
const connect = () => new Cluster([{ host, port }], { redisOptions: { password } }).on("error", console.error);
const [client, subscriber] = [connect(), connect()];

subscriber.on("message", () => console.log("heard"));
await subscriber.subscribe("ioredis");
for (let number = 0; ; number++) {
  const key = `ioredis:${number}`;
  try {
    await client.set(key, 1);
    console.log("wrote", key);
    await client.publish("ioredis", key);
  } catch (error) {
    console.log("failed", error.message);
  }
  await setTimeout(20);
}

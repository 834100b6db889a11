import { connectIoredis, env, repeat } from "./common.js";

const [client, subscriber] = [connectIoredis(), connectIoredis()];
subscriber.on("message", () => console.log("heard"));
await subscriber.subscribe("ioredis");
await repeat(50, async (number) => {
  const key = `${env.KEY_PREFIX}ioredis:${number}`;
  await client.set(key, 1);
  console.log("wrote", key);
  await client.publish("ioredis", key);
});

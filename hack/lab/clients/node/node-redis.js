import { createClient, createCluster, createSentinel } from "redis";
import { env, logError, mode, repeat, sentinels, ssl } from "./common.js";

const options = { password: env.PASSWORD, socket: { tls: ssl } };
let client;
if (mode === "sentinel") {
  client = createSentinel({
    name: env.SENTINEL_MASTER,
    sentinelRootNodes: sentinels(),
    sentinelClientOptions: options,
    nodeClientOptions: options,
  });
} else if (mode === "shards") {
  client = createCluster({ rootNodes: [{ url: env.URI }], defaults: options });
} else {
  client = createClient({ url: env.URI });
}
await client.on("error", logError).connect();
await repeat(50, async (number) => {
  const key = `${env.KEY_PREFIX}node-redis:${number}`;
  await client.set(key, "1");
  console.log("wrote", key);
});

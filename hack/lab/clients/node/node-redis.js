import { createClient, createCluster, createSentinel } from "redis";
import { env, logError, mode, repeat } from "./common.js";

const password = env.PASSWORD;
let client;
if (mode === "sentinel") {
  client = createSentinel({
    name: env.SENTINEL_MASTER,
    sentinelRootNodes: [{ host: env.SENTINEL_HOST, port: Number(env.SENTINEL_PORT) }],
    sentinelClientOptions: { password },
    nodeClientOptions: { password },
  });
} else if (mode === "shards") {
  client = createCluster({ rootNodes: [{ url: env.URI }], defaults: { password } });
} else {
  client = createClient({ url: env.URI });
}
await client.on("error", logError).connect();
await repeat(50, async (number) => {
  const key = `node-redis:${number}`;
  await client.set(key, "1");
  console.log("wrote", key);
});

import { Queue, Worker } from "bullmq";
import { connectIoredis, logError, repeat } from "./common.js";

const queue = new Queue("{jobs}", { connection: connectIoredis() });
const worker = new Worker("{jobs}", async (job) => console.log("done", job.data.number), {
  connection: connectIoredis({ maxRetriesPerRequest: null }),
});
queue.on("error", logError);
worker.on("error", logError);
await repeat(200, async (number) => {
  await queue.add("work", { number });
  console.log("queued", number);
});

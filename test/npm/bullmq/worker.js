// Notes each job as it begins and as it ends. On SIGTERM it finishes those that it has.
const { Worker } = require('bullmq');
const Redis = require('ioredis');

const connection = new Redis({ host: '127.0.0.1', maxRetriesPerRequest: null });
const worker = new Worker('mail', async (job) => {
  await connection.rpush('begun', job.data);
  await new Promise((resolve) => setTimeout(resolve, job.data % 500 === 0 ? 1500 : 10));
  await connection.rpush('done', job.data);
}, { connection, concurrency: 4 });
process.on('SIGTERM', () => worker.close().then(() => process.exit(0)));

const { Queue } = require('bullmq');

const [first, count] = process.argv.slice(2).map(Number);
const jobs = Array.from({ length: count }, (_, i) => ({ name: 'send', data: first + i, opts: { removeOnComplete: true } }));
new Queue('mail', { connection: { host: '127.0.0.1' } }).addBulk(jobs).then(() => process.exit(0));

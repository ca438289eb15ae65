// The app shares its node_modules with its neighbours, so the standalone
// server lands in .next/standalone/next.
module.exports = { output: 'standalone', outputFileTracingRoot: require('node:path').dirname(__dirname) };

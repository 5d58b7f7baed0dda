// Usage: npm run bench [-- NAME...]
// Each benchmark compares things that run side by side, so that its ratios hold on other machines.
import { readdirSync } from 'node:fs';
import { availableParallelism, cpus } from 'node:os';
import { installTools } from '../test/support/tools.js';

const NOT_BENCHMARKS = ['run.js', 'measure.js'];
const all = readdirSync(new URL('.', import.meta.url))
  .filter((file) => file.endsWith('.js') && !NOT_BENCHMARKS.includes(file))
  .map((file) => file.slice(0, -3));
const chosen = process.argv.length > 2 ? process.argv.slice(2) : all;

const problems = [
  ...chosen
    .filter((name) => !all.includes(name))
    .map((name) => `There is no benchmark ${name}; choose from ${all.join(', ')}.`),
  ...installTools().map((name) => `${name} is not installed.`),
];
if (problems.length > 0) {
  console.error(problems.join('\n'));
  process.exit(2);
}

console.log(`Node ${process.version}, ${availableParallelism()} cores of ${cpus()[0]?.model}\n`);
console.log('| Benchmark | Result | Target | Detail |\n| --- | --- | --- | --- |');
for (const file of chosen) {
  for (const { name, ratio, figure, target = '', detail = '' } of await (await import(`./${file}.js`)).run()) {
    console.log(`| ${name} | ${figure ?? `${ratio.toFixed(2)}x`} | ${target} | ${detail} |`);
  }
}

// Whether the work of each hand-written parser grows in line with its input. BENCH_VERBOSE lists every shape.
import { fileURLToPath } from 'node:url';
import { build } from 'esbuild';

const GROWTH = 8;
/** Linear work gives 8 and quadratic work 64. Caches and the garbage collector add to both. */
const TARGET = 24;
const LONG_ENOUGH_MS = 1;
/** Long enough for a small input to pay its share of garbage collection. */
const ROUND_MS = 25;
const MOST_PIECES = 32_000;

export async function run() {
  const { PARSERS, isRefusal } = await loadShapes();
  return Object.entries(PARSERS).map(([name, [parse, shapes]]) => {
    const attempt = (text) => {
      try {
        parse(text);
      } catch (error) {
        if (!isRefusal(error)) throw error;
      }
    };
    const results = shapes.map((shape) => ({ sample: JSON.stringify(shape(2)), ...growthOf(attempt, shape) }));
    const described = results
      .sort((a, b) => b.ratio - a.ratio)
      .map(
        ({ sample, ratio, note }) => `\`${sample.slice(0, 50).replaceAll('|', '\\|')}\` ${ratio.toFixed(0)}x ${note}`,
      );
    return {
      name: `Time for ${GROWTH} times the input: ${name}`,
      ratio: results[0].ratio,
      target: `at most ${TARGET}x`,
      detail: process.env.BENCH_VERBOSE ? described.join('; ') : `worst of ${shapes.length}: ${described[0]}`,
    };
  });
}

async function loadShapes() {
  const entryPoints = [fileURLToPath(new URL('parsers/shapes.ts', import.meta.url))];
  const { outputFiles } = await build({ entryPoints, bundle: true, write: false, platform: 'node', target: 'node20' });
  const module = {};
  new Function('module', 'require', outputFiles[0].text)(module, process.getBuiltinModule);
  return module.exports;
}

/** The size is the first that takes long enough to measure. A crash counts as endless growth. */
function growthOf(parse, shape) {
  try {
    let count = 250;
    while (count < MOST_PIECES && cpuMs(parse, shape(count), LONG_ENOUGH_MS) < LONG_ENOUGH_MS) count *= 2;
    const measure = (base) => {
      const [small, large] = [base, base * GROWTH].map((size) => cpuMs(parse, shape(size), ROUND_MS));
      return { ratio: large / small, note: `(${large.toFixed(1)} ms for ${base * GROWTH})` };
    };
    // Outgrowing V8's young generation is one step in the cost. Quadratic work stays quadratic beyond it.
    const first = measure(count);
    return first.ratio > TARGET ? measure(count * 4) : first;
  } catch (error) {
    return { ratio: Number.POSITIVE_INFINITY, note: `(crashed with a ${error.name})` };
  }
}

/** The least of three rounds, each of which repeats the work for `roundMs`. */
function cpuMs(parse, text, roundMs) {
  const round = () => {
    const start = process.cpuUsage();
    for (let calls = 1; ; calls++) {
      parse(text);
      const { user, system } = process.cpuUsage(start);
      if (user + system > roundMs * 1000) return (user + system) / 1000 / calls;
    }
  };
  return Math.min(round(), round(), round());
}

// Seeded property runs. FUZZ_SEED chooses other inputs, and FUZZ_RUNS how many each property gets.
import fc from 'fast-check';
import { failuresOf } from '../../src/lib/errors/error.ts';

export const SEED = Number(process.env.FUZZ_SEED ?? 1);
const RUNS = Number(process.env.FUZZ_RUNS ?? 500);

/** Checks `predicate`, the last argument, on values from the arbitraries before it. It may be asynchronous. */
export function fuzz(...args) {
  const predicate = args.pop();
  const property = fc.asyncProperty(...args, async (...values) => void (await predicate(...values)));
  return fc.assert(property, { seed: SEED, numRuns: RUNS });
}

/** Text made of a language's own pieces, with some of any character. Random characters alone rarely get past a parser's door. */
export function soup(pieces, maxLength = 30) {
  const piece = fc.oneof(
    { arbitrary: fc.constantFrom(...pieces), weight: 20 },
    { arbitrary: fc.constantFrom('\0', '\r', '\t', '\u2028', '\ud800', '\ufeff', 'é', '😀', '__proto__'), weight: 1 },
    { arbitrary: fc.string({ maxLength: 3 }), weight: 1 },
  );
  return fc.array(piece, { maxLength, size: 'max' }).map((list) => list.join(''));
}

/** One of the valid `samples`, with a few stretches replaced by `pieces`. */
export function mutations(samples, pieces) {
  const edit = fc.tuple(fc.noBias(fc.nat(10_000)), fc.nat(3), soup(pieces, 2));
  return fc.tuple(fc.constantFrom(...samples), fc.array(edit, { maxLength: 4 })).map(([sample, edits]) =>
    edits.reduce((text, [place, length, piece]) => {
      const at = place % (text.length + 1);
      return text.slice(0, at) + piece + text.slice(at + length);
    }, sample),
  );
}

/** What `action` returns, or undefined if it refuses with a PurserError. Anything else is a crash, and is thrown. */
export function unlessRefused(action) {
  try {
    return action();
  } catch (error) {
    failuresOf(error);
    return undefined;
  }
}

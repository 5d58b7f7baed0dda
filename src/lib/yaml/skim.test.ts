import fc from 'fast-check';
import { expect, test } from 'vitest';
import { effort } from '../../../test/support/effort.js';
import { parseYaml } from './parse.ts';
import { typePlainScalar } from './scalars.ts';
import { skimYaml } from './skim.ts';
import { valueAt } from './value.ts';

const TYPICAL = `# Source: shop/templates/web.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  labels: {}
  annotations:
    "a/b": 'it''s'
    note: a long line
      that goes on
spec:
  containers:
  - name: web # first
    args: ["a", b]
    command:
      - - |-
          echo: "#"

          done
      - "x\\n
        y"
    image: shop:1.2
`;

test('a typical manifest is skimmed, not parsed', () => {
  expect(skimYaml(TYPICAL)?.get('kind')).toBe('Deployment');
});

test('whatever is skimmed also parses, to the same kind', () => {
  const pieces = ['', ...' \n:#-"\'|>[]{},&*!?%\\', '  ', ': ', '- ', '\n  ', '\nkind: Job\n', '\n\n', ' #', '---'];
  const edit = fc.tuple(fc.nat(TYPICAL.length), fc.nat(3), fc.constantFrom(...pieces));
  let skimmed = 0;
  const property = fc.property(fc.array(edit, { minLength: 1, maxLength: 4 }), (edits) => {
    const text = edits.reduce((all, [at, length, piece]) => all.slice(0, at) + piece + all.slice(at + length), TYPICAL);
    const keys = skimYaml(text);
    if (!keys) return;
    skimmed++;
    const documents = parseYaml(text);
    expect(documents, text).toHaveLength(keys.size > 0 ? 1 : 0);
    const kind = keys.get('kind');
    if (kind !== undefined) expect(valueAt(documents[0], 'kind'), text).toBe(typePlainScalar(kind));
  });
  const numRuns = effort({ quick: 3000, thorough: 15_000 });
  fc.assert(property, { seed: 3, numRuns });
  expect(skimmed).toBeGreaterThan(numRuns / 10);
});

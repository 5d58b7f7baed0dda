import { expect, test } from 'vitest';
import { breachesOf } from './check.ts';

/** `ann=A` is the owner ann with the value A. `@ann=A` has no name in the text, and `other/ann=A` is in another field. */
function holdings(line: string) {
  return line.split(' ').map((word, index) => {
    const [, field = 'f', isEntry, owner, text, mark] = /^(?:(\w+)\/)?(@?)(\w+)=(\w+)(.*)$/.exec(word);
    const who = isEntry ? { owner: '', entry: owner } : { owner };
    return { field, ...who, text, mayChange: mark === '!', draw: mark === '*' ? 'shared' : String(index) };
  });
}

test.each([
  ['nothing changes', 'ann=A bob=B', 'bob=B ann=A', []],
  ['an owner comes and another goes', 'ann=A bob=B', 'ann=A eve=E', []],
  ['an owner is renamed', 'ann=A', 'anna=A', []],
  ['a change was asked for', 'ann=A!', 'ann=N', []],
  ['a value is used in a further field', 'ann=A', 'ann=A* url/ann=A*', []],
  ['two owners had one value before', 'ann=A bob=A', 'ann=A bob=A', []],
  ['a value changes', 'ann=A bob=B', 'ann=A bob=N', ['changed']],
  ['an entry of a list changes', '@ann=A', '@ann=N', ['changed']],
  ['two values are swapped', 'ann=A bob=B', 'ann=B bob=A', ['changed', 'changed', 'moved', 'moved']],
  ["a new owner gets another's value", 'ann=A', 'ann=A eve=A', ['moved']],
  ['a new entry gets the value of one that has gone', '@ann=A @bob=B', '@ann=A @eve=B', ['moved']],
  ['a value that was given up goes to another owner', 'ann=A!', 'ann=N eve=A', ['moved']],
  ['another draw in another field gets a value', 'ann=A', 'ann=A other/eve=A', ['moved']],
])('%s', (_case, held, rendered, reasons) => {
  expect(breachesOf(holdings(held), holdings(rendered)).map(({ reason }) => reason)).toEqual(reasons);
});

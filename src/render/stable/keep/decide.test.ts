import { describe, expect, test } from 'vitest';
import { chooseCandidate, judgeMismatch } from './decide.ts';

const candidate = (name, standing, more = {}) => ({ name, standing, isInSecret: true, isBare: true, ...more });

describe('the value that a draw gets', () => {
  test.each([
    ['nothing is known', [], 'draw', undefined],
    ['it was only proposed', [candidate('a', 'proposed')], 'keep', 'a'],
    ['a deployed value beats a proposal', [candidate('a', 'proposed'), candidate('b', 'deployed')], 'keep', 'b'],
    [
      'an owner that comes back gets its earlier value',
      [candidate('a', 'proposed'), candidate('b', 'earlier')],
      'keep',
      'b',
    ],
    [
      'the last deployed value beats an earlier one',
      [candidate('a', 'earlier'), candidate('b', 'deployed')],
      'keep',
      'b',
    ],
    ['the live value beats the ledger', [candidate('a', 'deployed'), candidate('b', 'live')], 'keep', 'b'],
    ['it was changed by hand', [candidate('a', 'deployed'), candidate('b', 'changed')], 'adopt', 'b'],
    ['a backup was restored', [candidate('a', 'deployed'), candidate('b', 'returned')], 'adopt', 'b'],
    ['a restore is pending', [candidate('a', 'changed'), candidate('b', 'requested')], 'keep', 'b'],
    ['one of two live keys was changed', [candidate('a', 'live'), candidate('b', 'changed')], 'adopt', 'b'],
    [
      'a key alone beats a URL',
      [candidate('url', 'changed', { isBare: false }), candidate('key', 'changed')],
      'adopt',
      'key',
    ],
    [
      'a changed ConfigMap does not beat a Secret',
      [candidate('map', 'changed', { isInSecret: false }), candidate('secret', 'live', { isBare: false })],
      'keep',
      'secret',
    ],
    [
      'a guess does not beat the ledger',
      [candidate('a', 'changed', { isGuess: true }), candidate('b', 'earlier')],
      'keep',
      'b',
    ],
    [
      'a guess beats a proposal',
      [candidate('a', 'proposed'), candidate('b', 'changed', { isGuess: true })],
      'adopt',
      'b',
    ],
    ['the oldest of two proposals stays', [candidate('a', 'proposed'), candidate('b', 'proposed')], 'keep', 'a'],
  ])('%s', (_case, candidates, action, name) => {
    const decision = chooseCandidate(candidates);
    expect([decision.action, decision.candidate?.name]).toEqual([action, name]);
  });
});

describe('a field that still differs from what it must hold', () => {
  const PLAIN = { isInSecret: true, isAskedFor: false, isAlreadyPinned: false, canPin: true };

  test.each([
    ['a hash of a draw that is used nowhere else', {}, 'pin', 'no draw gives it'],
    ["a hash of a reference's value", { canPin: false }, 'stop', 'unreadable'],
    ['the same outside a Secret', { canPin: false, isInSecret: false }, 'follow', 'no secret'],
    ['a hash of a password that is being rotated', { isAskedFor: true }, 'follow', 'asked for'],
    ['a URL with the earlier value of a changed key', { beside: 'copy' }, 'follow', 'a copy'],
    ['a second key with a value of its own', { beside: 'rival' }, 'stop', 'rival'],
    [
      'a second key with the text that is pinned in the first',
      { beside: 'rival', isAlreadyPinned: true },
      'pin',
      'no draw gives it',
    ],
    [
      'a salted digest of a supplied password that has changed',
      { cause: 'values' },
      'follow',
      'made from a supplied value',
    ],
    ['a digest that an upgrade computes otherwise', { cause: 'templates' }, 'pin', 'no draw gives it'],
    ['both at once', { cause: 'both' }, 'stop', 'two-causes'],
  ])('%s', (_case, facts, action, reason) => {
    expect(judgeMismatch({ ...PLAIN, ...facts })).toEqual({ action, reason });
  });
});

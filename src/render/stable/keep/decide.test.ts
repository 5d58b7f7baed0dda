import { describe, expect, test } from 'vitest';
import { decide, judge } from './decide.ts';

const option = (name, standing, more = {}) => ({ name, standing, isInSecret: true, isBare: true, ...more });

describe('the value that a draw gets', () => {
  test.each([
    ['nothing is known', [], 'draw', undefined],
    ['it was only proposed', [option('a', 'proposed')], 'keep', 'a'],
    ['a deployed value beats a proposal', [option('a', 'proposed'), option('b', 'deployed')], 'keep', 'b'],
    ['an owner that comes back gets its earlier value', [option('a', 'proposed'), option('b', 'earlier')], 'keep', 'b'],
    ['the last deployed value beats an earlier one', [option('a', 'earlier'), option('b', 'deployed')], 'keep', 'b'],
    ['the live value beats the ledger', [option('a', 'deployed'), option('b', 'live')], 'keep', 'b'],
    ['it was changed by hand', [option('a', 'deployed'), option('b', 'changed')], 'adopt', 'b'],
    ['a backup was restored', [option('a', 'deployed'), option('b', 'returned')], 'adopt', 'b'],
    ['a restore is pending', [option('a', 'changed'), option('b', 'requested')], 'keep', 'b'],
    ['one of two live keys was changed', [option('a', 'live'), option('b', 'changed')], 'adopt', 'b'],
    [
      'a key alone beats a URL',
      [option('url', 'changed', { isBare: false }), option('key', 'changed')],
      'adopt',
      'key',
    ],
    [
      'a changed ConfigMap does not beat a Secret',
      [option('map', 'changed', { isInSecret: false }), option('secret', 'live', { isBare: false })],
      'keep',
      'secret',
    ],
    [
      'a guess does not beat the ledger',
      [option('a', 'changed', { isGuess: true }), option('b', 'earlier')],
      'keep',
      'b',
    ],
    ['a guess beats a proposal', [option('a', 'proposed'), option('b', 'changed', { isGuess: true })], 'adopt', 'b'],
    ['the oldest of two proposals stays', [option('a', 'proposed'), option('b', 'proposed')], 'keep', 'a'],
  ])('%s', (_case, options, action, name) => {
    const decision = decide(options);
    expect([decision.action, decision.option?.name]).toEqual([action, name]);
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
    expect(judge({ ...PLAIN, ...facts })).toEqual({ action, reason });
  });
});

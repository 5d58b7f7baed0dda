// Reading, places and pairing together: which live value each landing gets, with no ledger to help.
import { describe, expect, test } from 'vitest';
import { extractValues, mayHideValue } from './extract.ts';
import { ownerAt, pairOwners } from './owners.ts';
import { placesOf } from './places.ts';

const DRAWN = 'r4nd0mV4lu3xyz';
const digest = (text: string) => Buffer.from(text).toString('base64url');

/** `form` has a `§` for each generated value. Returns the live value for each, `-` for a new one, or `unclear`. */
function adopt(form: string, live: string, call = {}) {
  const rendered = form.replaceAll('§', DRAWN);
  const holes = [...rendered.matchAll(new RegExp(DRAWN, 'g'))].map(({ index }) => {
    return { start: index, end: index + DRAWN.length, isInLoop: call.isInLoop === true };
  });
  const found = extractValues(rendered, holes, live, []);
  const ownersIn = (text, ranges) => placesOf(text, ranges).map((place) => ownerAt(place, digest));
  const wanted = ownersIn(rendered, holes).map((owner) => ({ ...owner, template: 't', source: 's', ...call }));
  const { pairs, isUnclear } = pairOwners(wanted, ownersIn(live, found));
  if (isUnclear || (pairs.size < holes.length && mayHideValue(rendered, live, found))) return 'unclear';
  return holes
    .map((_, index) =>
      pairs.has(index) ? live.slice(found[pairs.get(index)].start, found[pairs.get(index)].end) : '-',
    )
    .join(' ');
}

describe('a list that is reordered, loses bob and gains eve at once', () => {
  test.each([
    ['lines', (name, value) => `${name}=${value}`, '\n'],
    ['one line', (name, value) => `${name}:${value}`, ','],
    ['CSV', (name, value) => `${name},${value}`, '\n'],
    ['INI sections', (name, value) => `[${name}]\nhost = db\npassword = ${value}\n`, '\n'],
    ['TOML tables', (name, value) => `[[users]]\nname = "${name}"\npassword = "${value}"`, '\n'],
    ['YAML maps', (name, value) => `${name}:\n  role: reader\n  password: ${value}`, '\n'],
    ['YAML items', (name, value) => `- name: ${name}\n  password: "${value}"`, '\n'],
    ['YAML items, the name last', (name, value) => `- password: ${value}\n  user: ${name}`, '\n'],
    ['nested YAML items', (name, value) => `- name: ${name}\n  auth:\n    password: ${value}`, '\n'],
    ['JSON', (name, value) => `{"password":"${value}","username":"${name}"}`, ','],
    ['JSON maps', (name, value) => `"${name}":{"password":"${value}"}`, ','],
    ['XML attributes', (name, value) => `<user name="${name}" password="${value}"/>`, '\n'],
    ['XML elements', (name, value) => `<user>\n  <name>${name}</name>\n  <password>${value}</password>\n</user>`, '\n'],
    ['blocks', (name, value) => `client ${name} {\n  secret = ${value}\n}`, '\n'],
    ['variables', (name, value) => `${name.toUpperCase()}_PASSWORD=${value}`, '\n'],
    ['flat pairs', (name, value) => `user=${name}\npassword=${value}`, '\n'],
    ['comments', (name, value) => `# ${name}\npassword=${value}`, '\n'],
    ['Redis', (name, value) => `user ${name} on >${value} ~* +@all`, '\n'],
    ['PgBouncer', (name, value) => `"${name}" "${value}"`, '\n'],
    ['SQL', (name, value) => `CREATE USER ${name} WITH PASSWORD '${value}';`, '\n'],
    ['URLs', (name, value) => `pg://${name}:${value}@db/shop`, ' '],
  ])('as %s', (_format, entry, separator) => {
    const live = [entry('ann', 'annsSecret'), entry('bob', 'bobsSecret'), entry('cat', 'catsSecret')].join(separator);
    const form = ['cat', 'eve', 'ann'].map((name) => entry(name, '§')).join(separator);
    expect(adopt(form, live, { isInLoop: true })).toBe('catsSecret - annsSecret');
  });
});

test.each([
  ['a host has changed', 'pg://shop:§@new/db', 'pg://shop:p@ss@old/db', 'p@ss'],
  ['a user has changed', '[db]\nuser = new\npassword = §', '[db]\nuser = old\npassword = A', 'A'],
  [
    'a section has gone, and a host has changed',
    '[db]\nhost = b\npassword = §',
    '[smtp]\nhost = a\npassword = S\n[db]\nhost = a\npassword = D',
    'D',
  ],
  ['a section has come', '[smtp]\npassword = §\n[db]\npassword = §', '[db]\npassword = D', '- D'],
  ['the live text has Windows line ends', '[db]\npassword = §\n', '[db]\r\npassword = D\r\n', 'D'],
  ['a value holds spaces and signs', 'password = §\nport = 1', 'password = a b;c\nport = 2', 'a b;c'],
  ['a quoted value holds a quote', '{"token":"§"}', '{"token":"a\\"b"}', 'a\\"b'],
  [
    'a line has been rewritten',
    'authorization {\n  users = [{"user": "app", "pass": "§"}]\n}',
    'authorization {\n  user: app\n  password: "A"\n}',
    'A',
  ],
  ['authentication has been turned on', 'host = a\npassword = §', 'host = b', '-'],
  ['a section may have been renamed or replaced', '[database]\npassword = §', '[smtp]\npassword = S', 'unclear'],
  ['the live text is of another form', 'mode: fast\nid: §', 'something: else', 'unclear'],
  [
    'the live text has a random word that no label explains',
    'mode: fast\nid: §',
    'mode: fast\nhidden Zx81Kq0aPw7Lm2',
    'unclear',
  ],
])('%s', (_case, form, live, expected) => {
  expect(adopt(form, live)).toBe(expected);
});

test('a list without names is read by position, but only at the same length', () => {
  expect(adopt('§,§', 'A,B', { isInLoop: true })).toBe('A B');
  expect(adopt('§,§,§', 'A,B', { isInLoop: true })).toBe('unclear');
});

describe("with the ledger's clues", () => {
  const pair = (wanted, held) => {
    const { pairs, isUnclear } = pairOwners(wanted, held);
    return isUnclear ? 'unclear' : wanted.map((_, index) => pairs.get(index) ?? '-').join(' ');
  };
  const entries = (...names) => names.map((entry) => ({ place: '', source: 's', isInLoop: true, entry }));
  const positions = (count) => Array.from({ length: count }, () => ({ place: '', source: 's', isInLoop: true }));
  const call = (name, place, template = 't') => [{ place, words: place, source: 's', template, call: name }];

  test.each([
    ['a list without names goes by its entries', entries('cat', 'eve', 'ann'), entries('ann', 'bob', 'cat'), '2 - 0'],
    ['its only entry is replaced', entries('bob'), entries('ann'), '-'],
    ['a loop over positions grows', positions(3), positions(2), '0 1 -'],
    ['the same call writes another user', call('one', 'app'), call('one', 'shop'), '0'],
    ['another call of the same template takes its place', call('two', 'db'), call('one', 'smtp'), '-'],
    ['another template has another section', call('two', 'db', 'u'), call('one', 'smtp'), 'unclear'],
  ])('%s', (_case, wanted, held, expected) => {
    expect(pair(wanted, held)).toBe(expected);
  });
});

// No stored password changes, swaps places or is shared, whatever happens to the chart around it.

import { describe, expect, onTestFinished, test } from 'vitest';
import { parse } from 'yaml';
import { effort } from '../support/effort.js';
import { configMap, GUARDED_PASSWORD, SPLICED_KEY, secret, stableApps, workload } from '../support/stable.js';
import { lacks } from '../support/tools.js';

const newApp = stableApps(onTestFinished);
const HELPERS = `{{- define "plain" }}{{ randAlphaNum 16 }}{{ end -}}
{{- define "strong" }}{{ print (randAlpha 5) (randNumeric 5) (randAlphaNum 10) | shuffle }}{{ end -}}
${SPLICED_KEY}${GUARDED_PASSWORD}`;
const distinct = (values) => new Set(values).size === values.length;
const allOf = (secrets) => Object.values(secrets).flatMap(Object.values);

describe.skipIf(lacks('helm'))('a stored password', () => {
  const GENERATORS = ['include "plain" .', 'include "strong" .', 'include "hex" 16', 'include "plain" . | sha256sum'];

  test.each(GENERATORS)('made by %s stays put when components and list entries come and go', async (generator) => {
    const app = newApp({
      '_helpers.tpl': HELPERS,
      'a.yaml': `{{ if .Values.cache }}${secret('cache', { password: generator })}{{ end }}\n${secret('db', { password: generator })}
{{ range .Values.users }}${secret('user-{{ . }}', { password: generator })}{{ end }}`,
    });
    const first = (await app.render({ users: ['ann', 'bob'] })).secrets;
    const second = (await app.render({ cache: true, users: ['zoe', 'ann', 'bob'] })).secrets;
    expect(second).toMatchObject(first);
    expect(distinct(allOf(second))).toBe(true);

    // The same number of draws as at first, in another order and with one owner replaced.
    const third = (await app.render({ users: ['bob', 'eve'] })).secrets;
    expect(third).toMatchObject({ db: first.db, 'user-bob': first['user-bob'] });
    expect(allOf(second)).not.toContain(third['user-eve'].password);
    expect((await app.render({ cache: true, users: ['ann', 'zoe', 'bob'] })).secrets).toEqual(second);
  });

  test('keeps its owner when several share one key', async () => {
    const app = newApp({
      'a.yaml': `{{ $lines := list }}{{ $joined := list }}{{ $byIndex := list }}
{{ if .Values.admin }}{{ $lines = append $lines (print "admin=" (randAlphaNum 16)) }}{{ end }}
{{ range .Values.users }}{{ $lines = append $lines (print .name "=" (randAlphaNum 16)) }}{{ $joined = append $joined (randAlphaNum 16) }}{{ end }}
{{ range $i := until (len .Values.users) }}{{ $byIndex = append $byIndex (print (index $.Values.users $i).name "=" (randAlphaNum 16)) }}{{ end }}
${secret('s', { lines: 'join "\\n" $lines', joined: 'join "," $joined', byIndex: 'join "\\n" $byIndex' })}`,
    });
    const render = async (names, more = {}) => {
      const { s } = (await app.render({ users: names.map((name) => ({ name, ...more })), ...more })).secrets;
      const pairs = (key) => s[key].split('\n').map((line) => `${key} ${line}`.split('='));
      return Object.fromEntries([
        ...pairs('lines'),
        ...pairs('byIndex'),
        ...names.map((name, at) => [`joined ${name}`, s.joined.split(',')[at]]),
      ]);
    };
    const first = await render(['ann', 'bob']);
    const second = await render(['zoe', 'ann', 'bob'], { admin: true });
    expect(second).toMatchObject(first);
    expect(distinct(Object.values(second))).toBe(true);
    const third = await render(['bob', 'eve']);
    const everyone = { ...second, ...third };
    expect(everyone).toMatchObject(second);
    expect(distinct(Object.values(everyone))).toBe(true);
    expect(await render(['ann', 'bob'], { role: 'reader' })).toEqual(first);
  });

  test('keeps its owner whatever names the entries of a list, in a Secret or outside one', async () => {
    const blocks = (owner) =>
      `{{- range .Values.users }}\n    - user: {{ ${owner} }}\n      db: {{ .name }}\n      password: {{ randAlphaNum 16 }}\n{{- end }}`;
    const app = newApp({
      'a.yaml': `apiVersion: v1\nkind: Secret\nmetadata: { name: s }\nstringData:\n  nested: |\n${blocks('.auth.user')}
  byIndex: |\n{{- range $i := until (len .Values.users) }}\n    - user: {{ (index $.Values.users $i).auth.user }}\n      password: {{ randAlphaNum 16 | lower }}\n{{- end }}
---\napiVersion: example.com/v1\nkind: Database\nmetadata: { name: d }\nspec:\n  users:\n${blocks('.auth.user')}
  args:\n{{- range .Values.users }}\n    - --user={{ .auth.user }}\n{{- end }}\n    - --password={{ randAlphaNum 16 }}\n`,
    });
    const render = async (names, size = '1Gi') => {
      const { secrets, objects } = await app.render({
        users: names.map((user) => ({ name: 'shop', size, auth: { user } })),
      });
      const { users, args } = objects.at(-1).spec;
      const lists = { users, nested: parse(secrets.s.nested), byIndex: parse(secrets.s.byIndex) };
      const entries = Object.entries(lists).flatMap(([key, list]) =>
        list.map(({ user, password }) => [`${key} ${user}`, password]),
      );
      return { ...Object.fromEntries(entries), argument: args.at(-1) };
    };
    const first = await render(['ann', 'bob']);
    const second = await render(['zoe', 'ann', 'bob']);
    expect(second).toMatchObject(first);
    expect(distinct(Object.values(second))).toBe(true);
    expect(await render(['ann', 'bob'], '2Gi')).toEqual(first);
  });

  test("stays with its user when another key copies the list's first entry", async () => {
    const app = newApp({
      'a.yaml': `{{ $all := list }}{{ range .Values.users }}{{ $all = append $all (randAlphaNum 10) }}{{ end }}${secret('s', { all: 'join "," $all', first: 'first $all' })}`,
    });
    const render = async (...users) => (await app.render({ users })).secrets.s;
    const [ann, bob] = (await render('ann', 'bob')).all.split(',');
    expect(await render('bob')).toEqual({ all: bob, first: bob });
    const { all, first } = await render('zoe', 'ann', 'bob');
    expect(all).toBe([first, ann, bob].join());
    expect([ann, bob]).not.toContain(first);

    app.loseState();
    const alone = await render('ann');
    const grown = await render('zoe', 'ann');
    expect(grown.all).toBe(`${grown.first},${alone.all}`);
    expect(grown.first).not.toBe(alone.first);
  });

  test('stays when a loop of short values grows', async () => {
    const app = newApp({
      'a.yaml': `{{ range until (int .Values.count) }}${secret('pin-{{ . }}', { pin: 'randAlphaNum 6' })}{{ end }}`,
    });
    const seven = (await app.render({ count: 7 })).secrets;
    expect((await app.render({ count: 9 })).secrets).toMatchObject(seven);
  });

  test('that is mixed with a supplied value follows that, unless the chart changes at the same time', async () => {
    const files = (comment) => ({
      'a.yaml': `# ${comment}\n{{ $salt := randAlphaNum 12 }}${secret('s', { hash: 'print $salt .Values.password | sha256sum' })}`,
    });
    const app = newApp(files('old'));
    const first = (await app.render({ password: 'one' })).secrets;
    app.upgrade(files('new'));
    expect(await app.failure(app.args({ password: 'two' }))).toContain('one after the other');
    expect((await app.render({ password: 'one' })).secrets).toEqual(first);
    expect((await app.render({ password: 'two' })).secrets).not.toEqual(first);
  });

  test('outlasts an upgrade that moves, renames and rewrites its template, and a preview of the older chart', async () => {
    const older = {
      '_helpers.tpl': HELPERS,
      'secret.yaml': `{{ $p := randAlphaNum 16 }}${secret('db', { root: '$p', user: 'randAlphaNum 16', spliced: 'include "hex" 16', cased: 'randAlpha 16', url: 'printf "pg://root:%s@%s/db" $p "old-host"' })}`,
    };
    const newer = {
      '_helpers.tpl': HELPERS,
      'templates/db/credentials.yaml': `{{ $p := include "strong" . }}${secret('db', { added: 'randAlphaNum 16', user: 'randAlphaNum 32 | b64enc', root: '$p', spliced: 'uuidv4', cased: 'randAlpha 16 | upper', url: 'printf "pg://root:%s@%s/db" $p "new-host"' })}`,
    };
    const app = newApp(older);
    const before = (await app.render()).secrets.db;
    app.upgrade(newer);
    const after = await app.render();
    expect(after.secrets.db).toEqual({
      ...before,
      url: `pg://root:${before.root}@new-host/db`,
      added: expect.any(String),
    });
    expect(Object.values(before)).not.toContain(after.secrets.db.added);

    app.upgrade(older);
    expect((await app.render({ preview: true })).secrets.db).toEqual(before);
    app.upgrade(newer);
    expect((await app.render()).text).toBe(after.text);
    expect((await app.render({ more: 1 })).text).toBe(after.text);
  });

  test('stops the render when an upgrade would make two passwords one', async () => {
    const app = newApp({ 'a.yaml': secret('db', { root: 'randAlphaNum 16', user: 'randAlphaNum 16' }) });
    const { root } = (await app.render()).secrets.db;
    app.upgrade({ 'a.yaml': `{{ $p := randAlphaNum 16 }}${secret('db', { root: '$p', user: '$p' })}` });
    expect(await app.failure(app.args())).toMatch(
      /error\[adoption\].*key user of Secret default\/db.*purser rotate shop/s,
    );
    await app.command('rotate', 'shop', 'db/user');
    expect((await app.render()).secrets.db).toEqual({ root, user: root });
  });

  test('gives way to a supplied one despite a guard, which leaves its neighbours alone', async () => {
    const guarded = (key) => `include "password" (list . "db" "${key}" .Values.${key})`;
    const app = newApp({
      '_helpers.tpl': HELPERS,
      'secret.yaml': secret('db', {
        root: guarded('root'),
        user: guarded('user'),
        url: `printf "pg://user:%s@db" (${guarded('user')})`,
      }),
      'pods.yaml': workload('web', 'secret.yaml'),
    });
    const first = await app.render();
    const { root, user } = first.secrets.db;
    expect(first.secrets.db.url).toBe(`pg://user:${user}@db`);

    const supplied = await app.render({ root: 'supplied-1' });
    expect(supplied.secrets.db).toEqual({ ...first.secrets.db, root: 'supplied-1' });
    const changed = await app.render({ root: 'supplied-2' });
    expect(changed.secrets.db.root).toBe('supplied-2');
    expect(distinct([first, supplied, changed].map(({ checksum }) => checksum('web')))).toBe(true);
    expect(app.ledgerText()).not.toContain('supplied-');

    expect((await app.command('rotate', 'shop', 'db/user')).stdout).toContain('db/url');
    const rotated = await app.render();
    expect(rotated.secrets.db.root).toBe(root);
    expect(rotated.secrets.db.user).not.toBe(user);
    expect(rotated.secrets.db.url).toBe(`pg://user:${rotated.secrets.db.user}@db`);
    expect(rotated.checksum('web')).not.toBe(first.checksum('web'));
  });

  test('survives a guard that copies the whole Secret, and one that writes it only while it is absent', async () => {
    const app = newApp({
      'copy.yaml': `{{ with lookup "v1" "Secret" .Release.Namespace "copied" }}${secret('copied', { user: '.data.user | b64dec', password: '.data.password | b64dec' })}
{{ else }}${secret('copied', { user: '.Values.user', password: 'randAlphaNum 16' })}{{ end }}`,
    });
    const first = await app.render({ user: 'ann' });
    expect((await app.render({ user: 'ann' })).text).toBe(first.text);
    expect((await app.render({ user: 'bob' })).secrets.copied).toEqual({ ...first.secrets.copied, user: 'bob' });

    app.chart('app', {
      'once.yaml': `{{ if not (lookup "v1" "Secret" .Release.Namespace "once") }}${secret('once', { password: 'randAlphaNum 16' })}{{ end }}`,
    });
    const second = await app.render({ user: 'ann' });
    expect(second.secrets).toEqual({ ...first.secrets, once: { password: expect.stringMatching(/^\w{16}$/) } });
    expect((await app.render({ user: 'ann' })).text).toBe(second.text);
  });

  test('is not shared with a ConfigMap that calls the same helper', async () => {
    const app = newApp({
      '_helpers.tpl': HELPERS,
      'a.yaml': secret('s', { a: 'include "plain" .' }) + configMap('c', { a: 'include "plain" . | swapcase' }),
    });
    const { secrets, data } = await app.render();
    expect(data('c').a.toLowerCase()).not.toBe(secrets.s.a.toLowerCase());
  });

  const SIMPLE = { 'secret.yaml': secret('db', { password: 'randAlphaNum 16' }) };

  test('is the same for first renders that race', async () => {
    const app = newApp(SIMPLE);
    const outputs = await Promise.all(Array.from({ length: effort({ quick: 6, thorough: 20 }) }, () => app.render()));
    expect(new Set([...outputs, await app.render()].map(({ text }) => text)).size).toBe(1);
  });
});

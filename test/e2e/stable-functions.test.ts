import { createHash, createPrivateKey, X509Certificate } from 'node:crypto';
import { existsSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, onTestFinished, test } from 'vitest';
import { HELMS } from '../support/effort.js';
import { configMap, secret, stableApps, workload } from '../support/stable.js';
import { lacks, ROOT, tool } from '../support/tools.js';
import { find, parseObjects } from '../support/workspace.js';

const newApp = stableApps(onTestFinished);

const EVERY_FUNCTION = {
  'secret.yaml': `{{ $key := genPrivateKey "ecdsa" }}{{ $ca := genCAWithKey "ca" 365 $key }}${secret('all', {
    alnum: 'randAlphaNum 24',
    twin: 'randAlphaNum 24',
    alpha: '12 | randAlpha',
    numeric: 'randNumeric 9',
    ascii: 'randAscii 30',
    bytes: 'randBytes 33',
    int: 'randInt 1000 2000',
    uuid: 'default uuidv4 .Values.unset',
    shuffled: 'shuffle "abcdefghijklmnop"',
    htpasswd: 'htpasswd "admin" "pw"',
    bcrypt: 'bcrypt "pw"',
    decrypted: 'encryptAES "key" "plain" | decryptAES "key"',
    aes: 'encryptAES "key" "plain"',
    key: '$key',
    ca: '$ca.Cert',
    self: '(genSelfSignedCertWithKey "self" nil nil 30 $key).Cert',
    signed: '(genSignedCertWithKey "leaf" (list "10.0.0.1") (list "a.example") 30 $ca $key).Cert',
  })}`,
  'clock.yaml': configMap('clock', {
    now: 'now | date "2006-01-02T15:04:05.000"',
    nanos: 'now.UnixNano',
    implicit: 'date "15:04:05.000" .Values.unset',
    zoned: 'dateInZone "15:04:05.000" "" "UTC"',
    given: 'date "2006-01-02" 86400',
    ago: 'ago 0',
    rounded: 'durationRound "2h10m"',
    types:
      'list (typeOf now) (typeOf (randInt 0 9)) (typeOf (keys dict)) (typeOf (values dict)) (typeOf (genSelfSignedCertWithKey "t" nil nil 1 (genPrivateKey "ed25519"))) | join " "',
    keys: 'keys .Values.map (dict "a" 1) | join ""',
    values: 'values .Values.map | toJson',
  }),
  'values.yaml': 'map: { f: 1, e: [2], d: x, c: { y2: 1 }, b: true }\n',
};

describe.each(HELMS)('with %s', (helm) => {
  test.skipIf(lacks(helm))("every impure function holds still, with Helm's own types and strength", async () => {
    const app = newApp(EVERY_FUNCTION, { helm });
    const first = await app.render();
    await sleep(1100);
    expect((await app.render()).text).toBe(first.text);
    expect((await app.render({ unrelated: 1 })).text).toBe(first.text);

    const { all } = first.secrets;
    expect(all).toMatchObject({
      alnum: expect.stringMatching(/^[A-Za-z0-9]{24}$/),
      alpha: expect.stringMatching(/^[A-Za-z]{12}$/),
      numeric: expect.stringMatching(/^\d{9}$/),
      ascii: expect.stringMatching(/^[ -~]{30}$/),
      bytes: expect.stringMatching(/^[\w+/]{44}$/),
      int: expect.stringMatching(/^1\d{3}$/),
      uuid: expect.stringMatching(/^[\da-f]{8}-[\da-f]{4}-4/),
      htpasswd: expect.stringMatching(/^admin:\$2a\$10\$.{53}$/),
      bcrypt: expect.stringMatching(/^\$2a\$10\$.{53}$/),
      decrypted: 'plain',
    });
    expect(all.twin).not.toBe(all.alnum);
    expect([...all.shuffled].sort().join('')).toBe('abcdefghijklmnop');
    expect(new X509Certificate(all.signed).checkIssued(new X509Certificate(all.ca))).toBe(true);
    expect(new X509Certificate(all.self).checkPrivateKey(createPrivateKey(all.key))).toBe(true);

    const native = find(parseObjects((await app.run('helm', ['template', 'app'])).stdout), 'ConfigMap').data;
    const { types, given, rounded } = native;
    expect(first.data('clock')).toMatchObject({
      types,
      given,
      rounded,
      keys: 'bcdefa',
      values: '[true,{"y2":1},"x",[2],1]',
    });
  });

  test.skipIf(lacks(helm))('the chart is told the same capabilities as by helm template', async () => {
    const facts = {
      kube: '.Capabilities.KubeVersion | toJson',
      apis: '.Capabilities.APIVersions | sortAlpha | uniq | join ","',
      release: '.Release | toJson',
    };
    const app = newApp({ 'a.yaml': configMap('facts', facts) + secret('s', { a: 'randAlpha 9' }) }, { helm });
    const flags = [
      '--kube-version',
      '1.31',
      '--api-versions',
      'example.com/v1/Widget',
      '--api-versions',
      'odd',
      '-n',
      'prod',
    ];
    const native = parseObjects((await app.run('helm', ['template', 'shop', 'app', ...flags])).stdout);
    expect((await app.render({}, ...flags)).data('facts')).toEqual(find(native, 'ConfigMap').data);
  });

  test.skipIf(lacks(helm))(
    'subcharts, packed dependencies, library charts and template strings are covered',
    async () => {
      const dependencies =
        'dependencies: [{name: db, version: 1.0.0, alias: one}, {name: db, version: 1.0.0, alias: two}, {name: lib, version: 1.0.0}]';
      const rule = '{{ $labels.instance }} is down {{ now }} {{ randAlphaNum 5 }}';
      const app = newApp(
        {
          'Chart.yaml': `apiVersion: v2\nname: app\nversion: 1.0.0\n${dependencies}\n`,
          'values.yaml': `text: '{{ randAlphaNum 12 }}'\nouter: '{{ tpl .Values.text . }}'\nrule: '${rule}'\n`,
          'files/token.txt': '{{ uuidv4 }}',
          'files/rule.txt': rule,
          'a.yaml':
            secret('own', {
              lib: 'include "lib.password" .',
              values: 'tpl .Values.text .',
              nested: '. | tpl .Values.outer',
              file: 'tpl (.Files.Get "files/token.txt") .',
              built: 'tpl (printf "{{ %s 12 }}" "randAlpha") .',
            }) +
            configMap('rules', { values: '.Values.rule', file: '.Files.Get "files/rule.txt"', literal: `\`${rule}\`` }),
        },
        { helm },
      );
      app.chart('app/charts/lib', {
        'Chart.yaml': 'apiVersion: v2\nname: lib\nversion: 1.0.0\ntype: library\n',
        '_lib.tpl': '{{ define "lib.password" }}{{ randAlphaNum 12 }}{{ end }}',
      });
      app.chart('db', {
        'secret.yaml': secret('{{ .Chart.Name }}', { password: 'randAlphaNum 12' }),
        'pods.yaml': workload('{{ .Chart.Name }}', 'secret.yaml').replaceAll(/\{ app: (.*?\}\}) \}/g, '{ app: "$1" }'),
      });
      await app.run('helm', ['package', 'db', '-d', 'app/charts']);

      const first = await app.render();
      expect((await app.render()).text).toBe(first.text);
      const values = Object.values(first.secrets).flatMap(Object.values);
      expect(new Set(values).size).toBe(7);
      expect(first.data('rules')).toEqual({ values: rule, file: rule, literal: rule });

      await app.command('rotate', 'shop', 'two');
      const rotated = await app.render();
      expect(rotated.checksum('one')).toBe(first.checksum('one'));
      expect(rotated.checksum('two')).not.toBe(first.checksum('two'));
    },
  );
});

describe.skipIf(lacks('helm'))('stable rendering', () => {
  const PASSWORD = {
    'secret.yaml': secret('db', { password: 'randAlphaNum 20' }),
    'pods.yaml': workload('web', 'secret.yaml'),
  };

  test("a checksum annotation is that of the Secret that is deployed, and another application's differs", async () => {
    const app = newApp(PASSWORD);
    const { secrets, checksum } = await app.render();
    const written = `---\napiVersion: v1\nkind: Secret\nmetadata:\n  name: db\ndata:\n  password: "${btoa(secrets.db.password)}"\n`;
    expect(checksum('web')).toBe(createHash('sha256').update(written).digest('hex'));
    expect((await app.render({}, '--app', 'other')).secrets.db.password).not.toBe(secrets.db.password);
  });

  test("the README's example drifts under Helm and holds still under Purser", async () => {
    const app = newApp({});
    const twice = async (run) => new Set([(await run()).stdout, (await run()).stdout]);
    const chart = join(ROOT, 'examples/stable-chart');
    expect((await twice(() => app.run('helm', ['template', chart]))).size).toBe(2);
    expect([...(await twice(() => app.purser(['render', chart])))]).toEqual([expect.stringContaining('password:')]);
  });

  test('randInt stays in its range, however small or large that is', async () => {
    const app = newApp({
      'a.yaml': configMap('c', {
        zone: 'index (list "a") (randInt 0 1)',
        large: 'randInt 9007199254740993 9007199254740995',
      }),
    });
    const first = await app.render();
    expect(first.data('c')).toEqual({ zone: 'a', large: expect.stringMatching(/^900719925474099[34]$/) });
    expect((await app.render({ more: 1 })).text).toBe(first.text);
  });

  test('a password that a fresh template merely shares stays', async () => {
    const shared =
      '{{ define "pw" }}{{ $_ := set .Values "pw" (.Values.pw | default (randAlphaNum 16)) }}{{ .Values.pw }}{{ end }}';
    const app = newApp(
      {
        '_a.tpl': shared,
        'secret.yaml': secret('s', { pw: 'include "pw" .' }),
        'web.yaml': configMap('w', { roll: 'uuidv4', sum: 'include "pw" . | sha256sum' }),
      },
      { flags: ['--fresh', 'web.yaml'] },
    );
    const [first, second] = [await app.render({}, '--revision', 'a'), await app.render({}, '--revision', 'b')];
    expect(second.secrets).toEqual(first.secrets);
    expect(second.data('w').roll).not.toBe(first.data('w').roll);
  });

  test('--no-stable gives new values each time, and keeps no state', async () => {
    const app = newApp(PASSWORD);
    expect((await app.render({}, '--no-stable')).text).not.toBe((await app.render({}, '--no-stable')).text);
    expect(existsSync(app.state)).toBe(false);
  });

  test('a chart whose draws are switched off needs no state, and one that draws fails without it', async () => {
    const app = newApp({
      'a.yaml': `{{ if .Values.draws }}${PASSWORD['secret.yaml']}{{ end }}\n${configMap('c', { a: '1' })}`,
    });
    writeFileSync(app.state, 'a file where a folder should be');
    expect((await app.render()).data('c')).toEqual({ a: '1' });
    expect(await app.failure(app.args({ draws: true }))).toContain('error[state]');
  });

  test('a repeat render runs Helm once and writes nothing', async () => {
    const app = newApp(PASSWORD);
    const [helm, log] = [join(app.base, 'bin/helm'), join(app.base, 'runs')];
    rmSync(helm);
    writeFileSync(helm, `#!/bin/sh\necho run >> '${log}'\nexec '${tool('helm')}' "$@"\n`, { mode: 0o755 });
    await app.render();
    const ledger = app.ledgerText();
    rmSync(log);
    await app.render();
    expect(readFileSync(log, 'utf8')).toBe('run\n');
    expect(app.ledgerText()).toBe(ledger);
  });

  test('a hash follows its input and nothing else, and an earlier input gets its earlier hash', async () => {
    const app = newApp({
      'a.yaml': secret('s', {
        hash: 'htpasswd "admin" .Values.password',
        salted: 'print .Values.password (randAlphaNum 8) | sha256sum',
        other: 'bcrypt "fixed"',
      }),
    });
    const first = (await app.render({ password: 'first-password' })).secrets.s;
    const second = (await app.render({ password: 'second-password' })).secrets.s;
    expect([second.hash === first.hash, second.salted === first.salted, second.other === first.other]).toEqual([
      false,
      false,
      true,
    ]);
    expect((await app.render({ password: 'first-password', more: 1 })).secrets.s).toEqual(first);
    expect(app.ledgerText()).not.toMatch(/first-password|second-password/);
  });

  test('a random name holds still, unless its template is fresh, when it follows the revision', async () => {
    const job = (name) => `apiVersion: batch/v1\nkind: Job\nmetadata:\n  name: ${name}-{{ randAlphaNum 6 | lower }}\n`;
    const app = newApp(
      { ...PASSWORD, 'migrate.yaml': job('migrate'), 'seed.yaml': job('seed') },
      { flags: ['--fresh', 'templates/migrate.yaml'] },
    );
    const at = async (revision) => {
      const { objects, secrets } = await app.render({}, '--revision', revision);
      return [
        ...objects.filter(({ kind }) => kind === 'Job').map(({ metadata }) => metadata.name),
        secrets.db.password,
      ];
    };
    const [first, second] = [await at('a'), await at('b')];
    expect(second[0]).not.toBe(first[0]);
    expect(second.slice(1)).toEqual(first.slice(1));
    expect(await at('a')).toEqual(first);
    expect(await app.failure(app.args({}, '--fresh', 'migrat.yaml'))).toContain('Did you mean "migrate.yaml"?');
  });

  test("Helm's errors name the user's file and line, with no trace of the rewriting or of a generated value", async () => {
    const files = (line) => ({
      ...PASSWORD,
      'broken.yaml': `# one\n# {{ randAlphaNum 5 }} {{ tpl "x" . }}\n${line}\n`,
    });
    const app = newApp(PASSWORD);
    const { password } = (await app.render()).secrets.db;
    for (const line of [
      'a: {{ randAlphaNum "x" }}',
      'a: {{ now 1 }} {{ .Values.a.b }}',
      'a: {{ required "set x" .Values.x }}',
      'a: {{ randAlpha 3',
    ]) {
      app.upgrade(files(line));
      const native = (await app.run('helm', ['template', 'app'])).stderr
        .replace(/^Error: /, '')
        .replace(/\s*Use --debug.*/s, '');
      const message = await app.failure(app.args());
      expect(message).toContain(native);
      expect(message).not.toMatch(/purser[._/]|127\.0\.0\.1/);
    }
    app.upgrade({
      'secret.yaml': `{{ $p := randAlphaNum 20 }}{{ if .Values.fail }}{{ fail $p }}{{ end }}${secret('db', { password: '$p' })}`,
    });
    await app.render();
    expect(await app.failure(app.args({ fail: true }))).not.toContain(password);
  });

  test("a chart that uses Purser's channel itself fails, and stores nothing", async () => {
    const forged =
      '{{ lookup "purser/v1" "Call" "" (dict "op" "report" "site" "x" "value" "chosen" | toJson | b64enc) }}';
    const app = newApp({ ...PASSWORD, 'forged.yaml': forged });
    expect(await app.failure(app.args())).toContain('reserved');
    expect(existsSync(app.state)).toBe(false);
  });
});

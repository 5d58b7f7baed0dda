// What charts do with their live objects: guards, certificates, hashes and random names. Helm's upgrade is the measure.
import { createHash, X509Certificate } from 'node:crypto';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { alphanumeric, chart, liveData, liveText, secretsIn, startDestinations } from '../support/live-values.js';
import { errorCodes } from '../support/projects.js';
import { configMap, SPLICED_KEY, secret } from '../support/stable.js';
import { lacks } from '../support/tools.js';
import { find, parseObjects } from '../support/workspace.js';

const sha256 = (text: string) => createHash('sha256').update(text).digest('hex');

describe.skipIf(lacks('helm', 'kubectl', 'etcd', 'kube-apiserver')).concurrent('a chart and its live objects', () => {
  let destinations: Awaited<ReturnType<typeof startDestinations>>;
  beforeAll(async () => {
    destinations = await startDestinations();
  });
  afterAll(() => destinations?.stop());

  describe('guards', () => {
    test('a fixed default does not replace the live password after another source has rendered', async () => {
      const app = await destinations.application();
      const password = `.Values.password | default ${liveText('db', 'password')} | default "changeme"`;
      const files = { 'a.yaml': secret('db', { password }) };
      await app.putSecret('db', { password: 'the-real-one' });
      await app.deploy(chart({ 'a.yaml': secret('cache', { password: 'randAlphaNum 16' }) }, {}, 'cache'));

      expect((await app.deploy(chart(files))).secrets.db.password).toBe('the-real-one');
      expect((await app.render(chart(files))).secrets.db.password).toBe('the-real-one');
      expect((await app.render(chart(files, { password: 'supplied' }))).secrets.db.password).toBe('supplied');
    });

    test.each([
      ['alone in its Secret', {}],
      ['beside a drawn key', { token: 'randAlphaNum 16' }],
    ])('a key that is shipped empty keeps what a controller fills in, %s', async (_, others) => {
      const app = await destinations.application();
      const revision = chart({ 'a.yaml': secret('webhook', { 'tls.crt': liveText('webhook', 'tls.crt'), ...others }) });
      const { webhook } = (await app.deploy(revision)).secrets;
      expect(webhook['tls.crt']).toBe('');
      for (const filled of ['issued by the controller', 'renewed by the controller']) {
        await app.editSecret('webhook', { 'tls.crt': filled });
        expect((await app.deploy(revision)).secrets.webhook).toEqual({ ...webhook, 'tls.crt': filled });
      }
    });

    describe('that read a key which the live Secret lacks', () => {
      const withKeys = (...keys: string[]) =>
        chart({
          'a.yaml': `{{ $live := lookup "v1" "Secret" .Release.Namespace "api" }}
{{ if $live }}
${secret('api', Object.fromEntries(keys.map((key) => [key, `index $live.data "${key}" | b64dec`])))}
{{ else }}
${secret('api', Object.fromEntries(keys.map((key) => [key, 'randAlphaNum 20'])))}
{{ end }}`,
        });

      test.each([
        ['at adoption', (app, revision) => app.deployNatively(revision)],
        ['at an upgrade', async (app, revision) => (await app.deploy(revision)).secrets],
      ])('keep the old key and draw the new one %s', async (_, install) => {
        const app = await destinations.application();
        const { api } = await install(app, withKeys('password'));
        const upgraded = await app.deploy(withKeys('password', 'token'));
        expect(upgraded.secrets.api).toEqual({ ...api, token: expect.stringMatching(alphanumeric(20)) });
        expect(upgraded.secrets.api.token).not.toBe(api.password);
        expect((await app.render(withKeys('password', 'token'))).text).toBe(upgraded.text);
      });
    });
  });

  describe('an object that is written only while it is absent', () => {
    const whileAbsent = (kind: string, name: string, template: string) =>
      chart({
        'a.yaml': `{{ if not (lookup "v1" "${kind}" .Release.Namespace "${name}") }}\n${template}{{ end }}`,
        'b.yaml': configMap('settings', { mode: '"fast"' }),
      });
    const claim = whileAbsent(
      'PersistentVolumeClaim',
      'data',
      `apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: data
spec:
  accessModes: [ReadWriteOnce]
  resources: { requests: { storage: 1Gi } }
`,
    );
    const keys = whileAbsent('Secret', 'keys', secret('keys', { signing: 'randAlphaNum 32' }));

    test('a PersistentVolumeClaim stays in the output once it is synced', async () => {
      const app = await destinations.application();
      const first = await app.deploy(claim);
      expect(find(first.objects, 'PersistentVolumeClaim', 'data')).toBeDefined();
      expect((await app.render(claim)).text).toBe(first.text);
    });

    test('a PersistentVolumeClaim that the application made before Purser stays too', async () => {
      const app = await destinations.application();
      await app.deployNatively(claim);
      expect(find((await app.render(claim)).objects, 'PersistentVolumeClaim', 'data')).toBeDefined();
    });

    test("a Secret with Argo CD's mark is adopted", async () => {
      const app = await destinations.application();
      const live = await app.deployNatively(keys);
      expect((await app.render(keys)).secrets).toEqual(live);
    });

    test("a Secret without Argo CD's mark is adopted, or left out with a notice", async () => {
      const app = await destinations.application();
      await app.putSecret('keys', { signing: 'installed-by-helm' });
      const { secrets, notices } = await app.render(keys);
      if (secrets.keys) expect(secrets.keys).toEqual({ signing: 'installed-by-helm' });
      else expect(notices).toMatch(/Secret.*\bkeys\b/);
      expect(notices).not.toContain('installed-by-helm');
    });
  });

  describe('what is derived from a looked-up password', () => {
    const found = liveText('db', 'password');
    const revision = chart({
      'db.yaml': secret('db', { password: `${found} | default (randAlphaNum 20)`, digest: `${found} | sha256sum` }),
      'client.yaml': secret('client', { url: `printf "pg://shop:%s@db" ${found}`, own: 'randAlphaNum 12' }),
      'copy.yaml': secret('copy', { password: found }),
    });
    const derivedFrom = (password: string, own: string) => ({
      db: { password, digest: sha256(password) },
      client: { url: `pg://shop:${password}@db`, own },
      copy: { password },
    });

    test('gets it in each of the Secrets, and follows its rotation', async () => {
      const app = await destinations.application();
      const { db, client } = (await app.deploy(revision)).secrets;
      expect((await app.deploy(revision)).secrets).toEqual(derivedFrom(db.password, client.own));

      await app.command('rotate', app.name, 'db/password');
      const { secrets } = await app.render(revision);
      expect(secrets.db.password).not.toBe(db.password);
      expect(secrets).toEqual(derivedFrom(secrets.db.password, client.own));
    });

    test('gets it at adoption, although the first install had left it empty', async () => {
      const app = await destinations.application();
      const { db, client } = await app.deployNatively(revision);
      expect((await app.render(revision)).secrets).toEqual(derivedFrom(db.password, client.own));
    });
  });

  describe('what a chart reads back from its own Secret', () => {
    const stored = liveText('db', 'stored');

    test.each([
      ['draws side by side', 'print (randAlpha 4) (randNumeric 4) (randAlphaNum 8)', '$p', stored],
      ['draws that are shuffled', 'print (randAlpha 8) (randNumeric 8) | shuffle', '$p', stored],
      ['a hash of two draws', 'print (randAlpha 8) uuidv4 | sha256sum | trunc 24', '$p', stored],
      [
        'a key spliced from draws, in a config file',
        'include "hex" 12',
        'printf "mode: fast\\nkey: %s\\n" $p',
        `(${stored} | fromYaml | dig "key" "" | toString)`,
      ],
      [
        'draws side by side, in JSON',
        'print (randAlpha 1) (randAlphaNum 15) | lower',
        'dict "key" $p | toJson',
        `(${stored} | default "{}" | fromJson | dig "key" "")`,
      ],
    ])('is adopted with its other uses: %s', async (_, made, written, readBack) => {
      const app = await destinations.application();
      const files = {
        // The letter keeps YAML from reading a key of digits as a number.
        '_helpers.tpl': SPLICED_KEY.replace('-}}\n', '-}}k\n'),
        'a.yaml': `{{ $p := ${readBack} }}{{ if not $p }}{{ $p = ${made} }}{{ end }}
${secret('db', { stored: written })}${secret('client', { url: 'printf "pg://shop:%s@%s" $p .Values.host' })}`,
      };
      const { db, client } = await app.deployNatively(chart(files, { host: 'old' }));
      const expected = { db, client: { url: client.url.replace('@old', '@new') } };
      expect((await app.deploy(chart(files, { host: 'new' }))).secrets).toEqual(expected);
      await app.deleteSecrets();
      expect((await app.render(chart(files, { host: 'new' }))).secrets).toEqual(expected);
    });
  });

  describe('certificates', () => {
    const ECDSA = '(genPrivateKey "ecdsa")';
    const DEFAULTS = { host: 'shop.example.com', days: 365 };
    const selfSigned = (values = {}) =>
      chart(
        {
          'a.yaml': `{{ $cert := genSelfSignedCertWithKey .Values.host nil (list .Values.host) 365 ${ECDSA} }}
${secret('tls', { 'tls.crt': '$cert.Cert', 'tls.key': '$cert.Key' })}`,
        },
        { ...DEFAULTS, ...values },
      );
    const signedBy = (issue: string, values = {}) =>
      chart(
        {
          'a.yaml': `${issue}
${secret('ca', { 'ca.crt': '$ca.Cert', 'ca.key': '$ca.Key' })}
${secret('tls', { 'ca.crt': '$ca.Cert', 'tls.crt': '$cert.Cert', 'tls.key': '$cert.Key' })}
${configMap('trust', { bundle: '$ca.Cert' })}`,
        },
        { ...DEFAULTS, ...values },
      );
    // Each sets $ca and $cert. The guarded one calls the functions that most charts do, although their RSA keys are slow.
    const SUBJECT = '.Values.host nil (list .Values.host) (int .Values.days) $ca';
    const UNGUARDED_CA = `{{ $ca := genCAWithKey "shop-ca" (int .Values.days) ${ECDSA} }}
{{ $cert := genSignedCertWithKey ${SUBJECT} ${ECDSA} }}`;
    const GUARDED_CA = `{{ $ca := dict }}{{ with ${liveData('"ca"')} }}
{{ $ca = buildCustomCert (get . "ca.crt") (get . "ca.key") }}{{ else }}
{{ $ca = genCA "shop-ca" (int .Values.days) }}{{ end }}
{{ $cert := genSignedCert ${SUBJECT} }}`;

    test('previews of twelve other host names leave the live certificate alone', async () => {
      const app = await destinations.application();
      const deployed = await app.deploy(selfSigned());
      for (let branch = 1; branch <= 12; branch++) await app.render(selfSigned({ host: `${branch}.example.com` }));
      expect((await app.render(selfSigned())).text).toBe(deployed.text);
      await app.deleteSecrets();
      expect((await app.render(selfSigned())).text).toBe(deployed.text);
    });

    test('an unguarded self-signed one is adopted while it fits, and replaced when its name changes', async () => {
      const app = await destinations.application();
      const live = await app.deployNatively(selfSigned());
      expect((await app.render(selfSigned())).secrets).toEqual(live);
      const { tls } = (await app.render(selfSigned({ host: 'new.example.com' }))).secrets;
      expect(new X509Certificate(tls['tls.crt']).subjectAltName).toBe('DNS:new.example.com');
    });

    test('an unguarded one is not adopted where it no longer fits', async () => {
      const app = await destinations.application();
      await app.deployNatively(selfSigned());
      const { tls } = (await app.render(selfSigned({ host: 'new.example.com' }))).secrets;
      expect(new X509Certificate(tls['tls.crt']).subjectAltName).toBe('DNS:new.example.com');
    });

    describe.each([
      ['a guarded', GUARDED_CA],
      ['an unguarded', UNGUARDED_CA],
    ])('%s CA', (_, issue) => {
      test('is adopted with what it signed', async () => {
        const app = await destinations.application();
        const live = await app.deployNatively(signedBy(issue));
        const { secrets, objects } = await app.render(signedBy(issue));
        expect(secrets).toEqual(live);
        expect(find(objects, 'ConfigMap', 'trust').data.bundle).toBe(live.ca['ca.crt']);
      });

      test('is kept with what it signed when an upgrade changes only their lifetime', async () => {
        const app = await destinations.application();
        const deployed = await app.deploy(signedBy(issue));
        expect((await app.render(signedBy(issue, { days: 1095 }))).text).toBe(deployed.text);
      });

      test('is adopted, and signs a new certificate where the names have changed', async () => {
        const app = await destinations.application();
        const live = await app.deployNatively(signedBy(issue));
        const { ca, tls } = (await app.render(signedBy(issue, { host: 'new.example.com' }))).secrets;
        expect(ca).toEqual(live.ca);
        const certificate = new X509Certificate(tls['tls.crt']);
        expect(certificate.subjectAltName).toBe('DNS:new.example.com');
        expect(certificate.verify(new X509Certificate(live.ca['ca.crt']).publicKey)).toBe(true);
      });
    });

    test('a guarded certificate is adopted with its CA, whose key the chart never stores', async () => {
      const app = await destinations.application();
      const keys = ['ca.crt', 'tls.crt', 'tls.key'];
      const files = {
        'a.yaml': `{{ if ${liveData('"tls"')} }}
${secret('tls', Object.fromEntries(keys.map((key) => [key, liveText('tls', key)])))}
{{ else }}{{ $ca := genCA "shop-ca" (int .Values.days) }}{{ $cert := genSignedCert ${SUBJECT} }}
${secret('tls', { 'ca.crt': '$ca.Cert', 'tls.crt': '$cert.Cert', 'tls.key': '$cert.Key' })}
{{ end }}`,
      };
      const live = await app.deployNatively(chart(files, DEFAULTS));
      expect((await app.deploy(chart(files, DEFAULTS))).secrets).toEqual(live);
      expect((await app.render(chart(files, { ...DEFAULTS, days: 1095 }))).secrets).toEqual(live);
    });
  });

  describe('salted hashes', () => {
    const hashed = (more: string) =>
      chart({ 'a.yaml': `{{ $p := randAlphaNum 20 }}\n${secret('auth', { htpasswd: 'htpasswd "admin" $p' })}${more}` });

    test('one that matches its drawn password is adopted with it', async () => {
      const app = await destinations.application();
      const revision = hashed(secret('admin', { password: '$p' }));
      const live = await app.deployNatively(revision);
      expect((await app.render(revision)).secrets).toEqual(live);
    });

    test('one of a supplied password is adopted while it matches, and not after', async () => {
      const app = await destinations.application();
      const files = { 'a.yaml': secret('auth', { htpasswd: 'htpasswd "admin" .Values.password' }) };
      const live = await app.deployNatively(chart(files, { password: 'first' }));
      const { htpasswd } = (await app.render(chart(files, { password: 'second' }))).secrets.auth;
      expect(htpasswd).toMatch(/^admin:\$2a\$/);
      expect(htpasswd).not.toBe(live.auth.htpasswd);
      expect((await app.render(chart(files, { password: 'first' }))).secrets).toEqual(live);
    });

    test('a password that is live only as a hash and in a Secret with a random name is adopted, or stops the render', async () => {
      const app = await destinations.application();
      const revision = hashed(secret('generated-{{ randAlphaNum 6 | lower }}', { password: '$p' }));
      const live = await app.deployNatively(revision);
      const { status, stdout, stderr } = await app.attempt(revision);
      if (status === 0) {
        expect(secretsIn(parseObjects(stdout))).toEqual(live);
      } else {
        expect([stdout, errorCodes(stderr)]).toEqual(['', ['adoption']]);
        expect(stderr).toContain('htpasswd');
      }
    });

    test('a password that is needed, and live only as a hash, stops the render', async () => {
      const app = await destinations.application();
      const revision = hashed(secret('admin', { password: '$p' }));
      const { auth } = await app.deployNatively(revision);
      await app.deleteSecret('admin');
      const message = await app.failure(revision);
      expect(errorCodes(message)).toEqual(['adoption']);
      expect(message).toMatch(/htpasswd.*auth|auth.*htpasswd/);
      expect(message).not.toContain(auth.htpasswd);
    });
  });

  test('a Job with a random name gets a new one when it changes, and only then', async () => {
    const app = await destinations.application();
    const files = {
      'settings.yaml': configMap('settings', { mode: '.Values.mode' }),
      'job.yaml': `apiVersion: batch/v1
kind: Job
metadata:
  name: boot-{{ randAlpha 6 | lower }}
spec:
  template:
    spec:
      restartPolicy: Never
      containers: [{ name: main, image: "{{ .Values.image }}" }]
`,
    };
    const jobName = ({ objects }) => find(objects, 'Job').metadata.name;
    const first = jobName(await app.deploy(chart(files, { image: 'boot:1', mode: 'slow' })));
    const previewed = jobName(await app.render(chart(files, { image: 'boot:2', mode: 'fast' })));
    expect(previewed).toMatch(/^boot-[a-z]{6}$/);
    expect(previewed).not.toBe(first);
    expect(jobName(await app.deploy(chart(files, { image: 'boot:1', mode: 'fast' })))).toBe(first);
    expect(jobName(await app.deploy(chart(files, { image: 'boot:2', mode: 'fast' })))).toBe(previewed);
    expect(jobName(await app.deploy(chart(files, { image: 'boot:2', mode: 'slow' })))).toBe(previewed);
  });

  test('twenty charts in one Application hold their random values still, synced or not', async () => {
    const app = await destinations.application();
    const deployment = `apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Chart.Name }}
spec:
  selector: { matchLabels: { app: {{ .Chart.Name }} } }
  template:
    metadata:
      labels: { app: {{ .Chart.Name }} }
      annotations:
        {{- range until 8 }}
        roll-{{ . }}: {{ randAlphaNum 8 | quote }}
        {{- end }}
    spec:
      containers: [{ name: main, image: example }]
`;
    const sources = Array.from({ length: 20 }, (_, index) => chart({ 'a.yaml': deployment }, {}, `part-${index}`));
    const first = [];
    for (const source of sources) first.push(await app.render(source));
    await app.sync(first.slice(0, 10).flatMap(({ objects }) => objects));
    for (const [index, source] of sources.entries()) expect((await app.render(source)).text).toBe(first[index].text);
  });
});

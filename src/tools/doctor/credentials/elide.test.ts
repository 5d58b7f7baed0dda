// biome-ignore-all lint/suspicious/noTemplateCurlyInString: these are variables of the shell
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { SEED } from '../../../../test/support/fuzz.js';
import { elideCommand, elideText } from './elide.ts';

const shown = (script: string) => elideCommand(['sh', '-c', script])[2];

test.each([
  'set -euo pipefail; helm template $ARGOCD_APP_NAME --set replicas=2 ${ARGOCD_ENV_HELM_ARGS} . | avp generate -',
  'helm template . -f <(echo "$ARGOCD_ENV_SECRET_VALUES") | avp generate --secret-name argocd:avp -',
  'git clone ssh://git@git.example/apps.git && helm dependency build --pass-credentials',
])('%s is shown as it is', (script) => {
  expect(shown(script)).toBe(script);
});

test.each([
  [
    'helm template . --set password=hunter2,a=ref+vault://a#/b | avp generate -',
    'helm template . --set ... | avp generate -',
  ],
  ['helm registry login h --password \\\n  hunter2 && exit', 'helm registry login ... --password \\\n  ... && exit'],
  [
    'echo $PW | helm registry login h --password-stdin && exit',
    'echo $PW | helm registry login ... --password-stdin && exit',
  ],
  ['a=$(helm template --set password=hunter2 .) || exit', 'a=$(helm template --set ... .) || exit'],
  ['bash -c "a --set password=\\"hunter2\\"" | cat', 'bash -c ... | cat'],
  ['cat <<EOF\npassword: |\n  hunter2\nEOF\nexit # token=ab hunter2', 'cat ...\n...\n  ...\n...\nexit ...'],
])('%j is shown as %j', (script, outline) => {
  expect(shown(script)).toBe(outline);
});

test.each([
  'a --set "db.password=\\$Hunter"',
  'a --set password=${PW:-hunter}',
  ': ${DB_PASSWORD:=hunter}',
  'a --set password=$(echo hunter | base64 -d)',
  'echo hunter | helm repo add r --password-stdin',
  'helm registry login r -phunter',
  'curl -su "$USER:hunter"',
  'curl -H "Authorization: token hunter"',
  'git clone https://ci:${PW:-hunter}@git.example/a',
  'vault login -no-print hunter',
  'aws configure set aws_secret_access_key hunter',
  'sshpass -p hunter',
])('the password in %s is not shown', (script) => {
  expect(shown(script)).not.toMatch(/hunter/i);
});

test('no part of a password is shown, whatever it holds and however it is quoted', () => {
  const single = (text: string) => `'${text.replaceAll("'", "'\\''")}'`;
  const double = (text: string) => `"${text.replace(/["$`\\]/g, '\\$&')}"`;
  const escaped = (text: string) => text.replace(/[^\w=]/g, '\\$&');
  const quoting = fc.constantFrom(single, double, escaped);
  const noise = fc.string({ unit: fc.constantFrom(...' \t\n"\'\\$&|;,=:#()`a1-'), maxLength: 6 });
  fc.assert(
    fc.property(noise, noise, quoting, quoting, (before, after, quote, quoteScript) => {
      const password = `${before}hunter2${after}hunter3`;
      const scripts = [`--password ${quote(password)}`, `password=${quote(password)}`, quote(`password=${password}`)];
      for (const script of scripts) {
        expect(shown(`a ${script} | b`)).not.toContain('hunter');
        expect(shown(`sh -c ${quoteScript(`a ${script}`)}`)).not.toContain('hunter');
      }
      expect(elideCommand(['a', '--password', password]).join()).not.toContain('hunter');
    }),
    { seed: SEED, numRuns: 2000 },
  );
});

test.each([
  ['values/keycloak-secrets.yaml', 'values/keycloak-secrets.yaml'],
  ['https://bob:ab@hunter2@git.example/values.yaml', 'https://...'],
  ['https://bob:ab/hunter2@git.example/values.yaml', 'https://...'],
  ['https://hunter2@git.example/values.yaml', 'https://...'],
  ['db.password=ab&hunter2', 'db.password=...'],
])('the text %s is shown as %s', (text, cut) => {
  expect(elideText(text)).toBe(cut);
});

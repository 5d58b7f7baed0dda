// biome-ignore-all lint/suspicious/noTemplateCurlyInString: these are variables of the shell
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { SEED } from '../../../test/support/fuzz.js';
import { withoutCredentials, withoutCredentialsIn, wordWithoutCredentials } from './mask.ts';

test.each([
  'helm template . --set replicas=2 --set auth.usePassword=true',
  'helm template . --set password=$A --set "token=${B}" --set secret="$C" --secret-name avp',
  'helm template . --set password=ref+vault://kv/shop#/password',
  'git clone ssh://git@git.example:22/apps.git https://git.example:8443/@team/apps.git',
])('%s is shown as it is', (text) => {
  expect(withoutCredentials(text)).toBe(text);
});

test.each([
  ['--set password=hunter2,token=hunter3 .', '--set password=... .'],
  ['password="hunter2 hvs.0123456789abcdefgh hunter3" next', 'password="..." next'],
  ['helm registry login h --password \\\n  hunter2 && a', 'helm registry login h --password \\\n  ... && a'],
  ['helm registry login h \\\n  -p\thunter2 && a', 'helm registry login h \\\n  -p\t... && a'],
  ["--set 'password=ab&hunter2' .", "--set 'password=...' ."],
  ['--set "password=12 hunter2" .', '--set "password=..." .'],
  ['--set password=ab\\,hunter2 .', '--set password=... .'],
  ['--set password=${PW:-hunter2} .', '--set password=... .'],
  ['--set password=$(echo aHVudGVyMg== | base64 -d) .', '--set password=... .'],
  ['a=$(helm template --set password=hunter2 .) && b', 'a=$(helm template --set password=... .) && b'],
  ['bash -c "a --set password=\\"hunter2\\"" | b', 'bash -c "a --set password=..." | b'],
  ['--set-json "db={\\"password\\":\\"hunter2\\"}" .', '--set-json "db={\\"password\\":..." .'],
  ['cat <<EOF\npassword: ab hunter2\nport: 80\nEOF', 'cat <<EOF\npassword: ...\nport: 80\nEOF'],
  ['a --password -hunter2 --password-stdin -u b', 'a --password ... --password-stdin -u b'],
  ['a # token=ab hunter2\nb', 'a # token=...\nb'],
])('%j is shown as %j', (text, shown) => {
  expect(withoutCredentials(text)).toBe(shown);
});

test.each(['bob:ab@hunter2', 'bob:ab/hunter2', 'hunter2'])('the login %s of a URL is not shown', (login) => {
  expect(wordWithoutCredentials(`https://${login}@git.example/values.yaml`)).toMatch(/^https:\/\/(bob:)?\.\.\.$/);
});

test('no part of a password is shown, whatever it holds and however it is quoted', () => {
  const single = (text: string) => `'${text.replaceAll("'", "'\\''")}'`;
  const double = (text: string) => `"${text.replace(/["$`\\]/g, '\\$&')}"`;
  const escaped = (text: string) => text.replace(/[^\w=]/g, '\\$&');
  const quoting = fc.constantFrom(single, double, escaped);
  const noise = fc.string({ unit: fc.constantFrom(...' \t\n"\'\\$&|;,=:#()`a1'), maxLength: 6 });
  fc.assert(
    fc.property(noise, noise, quoting, quoting, (before, after, quote, quoteScript) => {
      const password = `${before}hunter2!${after}hunter3`;
      const scripts = [
        `a --password ${quote(password)}`,
        `a password=${quote(password)}`,
        `a ${quote(`password=${password}`)}`,
      ];
      for (const script of scripts) {
        expect(withoutCredentials(`${script} | b`)).not.toContain('hunter');
        if (quoteScript !== escaped) expect(withoutCredentials(`sh -c ${quoteScript(script)}`)).not.toContain('hunter');
      }
      expect(withoutCredentialsIn(['a', '--password', password, `password=${password}`]).join()).not.toContain(
        'hunter',
      );
    }),
    { seed: SEED, numRuns: 2000 },
  );
});

import { withoutLogin } from '../../../lib/mask.ts';
import type { DeclarativeSetup, DeclaredApplication } from '../../repository/setup.ts';
import type { YamlNode } from '../../repository/yaml-node.ts';
import { type Finding, type Fix, finding, removal, replaceWith } from '../finding.ts';
import { type Input, inputsOfInstallation } from '../inputs.ts';
import { RESOLVER_SETTING } from '../tools.ts';
import { credentialsIn, isCredential } from './detect.ts';

const ADVICE = 'Put a new one in a store, since Git remembers this one, and refer to it.';
const LOGIN_ADVICE =
  "Revoke it, since Git remembers it. A store's login cannot come from a store: give the new one to the plugin's sidecar from a Secret, or put it in Purser's settings.";
const INSTALLATION_ADVICE =
  'Replace it, since Git remembers this one. Keep the new one in a Secret that is not in Git, and have Argo CD read that.';

export function* checkCredentials(application: DeclaredApplication, inputs: readonly Input[]): Generator<Finding> {
  for (const { node, names, text } of inputs) {
    const isWhole = isCredential(names, text);
    const starts = isWhole ? [] : credentialsIn(text);
    if (!isWhole && starts.length === 0) continue;
    const name = names.join('.') || String(node.path.findLast((key) => typeof key === 'string'));
    if (isWhole) {
      const fix = loginFix(node) ?? replaceWith(ADVICE, node, referenceFor(application, names.at(-1)));
      yield finding('clear-credential', node, application, { message: `${name} is a credential in clear`, fix });
      continue;
    }
    // The rest of the text may hold one that is not recognised, so none of it is shown.
    const lines = linesOf(starts, text).map((line) => node.lineWithin(line));
    for (const line of new Set(lines)) {
      const inline = `... ${referenceFor(application, undefined)}+ ...`;
      yield finding('clear-credential', node, application, {
        message: `${name} holds a credential in clear`,
        line,
        fix: loginFix(node) ?? replaceWith(ADVICE, node, inline),
      });
    }
  }

  for (const source of application.sources) {
    const url = source.at('repoURL');
    if (credentialsIn(url.text() ?? '').length === 0) continue;
    const advice = "Replace the credential, and give the new one to Argo CD in a repository's Secret.";
    yield finding('clear-credential', url, application, {
      message: 'repoURL holds a credential in clear',
      fix: replaceWith(advice, url, withoutLogin(url.text() ?? '')),
    });
  }
}

/** `known` has those of an Argo CD that manages itself, whose values are an Application's. */
export function checkInstallationCredentials(setup: DeclarativeSetup, known: readonly Finding[]): Finding[] {
  return inputsOfInstallation(setup)
    .filter(({ names, text }) => isCredential(names, text) || credentialsIn(text).length > 0)
    .map(({ node, names }) =>
      finding('clear-credential', node, undefined, {
        message: `${names.join('.')} holds a credential in clear`,
        fix: { text: INSTALLATION_ADVICE },
      }),
    )
    .filter(
      ({ id, file, origin }) =>
        !known.some((it) => it.id === id && it.file === file && it.origin?.node?.line === origin?.node?.line),
    );
}

/** Counted from 0. `offsets` are in order. */
function linesOf(offsets: readonly number[], text: string): number[] {
  let line = 0;
  return offsets.map((offset, index) => {
    line += text.slice(offsets[index - 1], offset).split('\n').length - 1;
    return line;
  });
}

/** For a variable of `plugin.env` that the plugin logs in with, which no reference can stand for. */
function loginFix(value: YamlNode): Fix | undefined {
  const { path } = value;
  const isLogin =
    path.at(-4) === 'plugin' && path.at(-3) === 'env' && RESOLVER_SETTING.test(value.parent.text('name') ?? '');
  return isLogin ? removal(LOGIN_ADVICE, value.parent) : undefined;
}

function referenceFor({ name }: DeclaredApplication, key: string | undefined): string {
  const plain = (text: string | undefined, otherwise: string): string =>
    (/^[\w.-]+$/.test(text ?? '') && text) || otherwise;
  return `ref+vault://kv/${plain(name, 'APP')}#/${plain(key, 'KEY')}`;
}

// What the repo-server does with a `helm:` block, for the stand-in: the same escaping, and the real Helm.
import { randomUUID } from 'node:crypto';
import { parseObjects } from './workspace.js';

export async function renderNatively(workspace, { appName, namespace, source }) {
  const { valueFiles = [], parameters = [], values, valuesObject } = source.helm ?? {};
  const inline = valuesObject?.raw ?? values;
  const inlineFile = `${workspace.base}/${randomUUID()}`;
  if (inline) workspace.write({ [inlineFile.replace(workspace.base, '..')]: inline });
  const assignments = parameters.flatMap(({ name, value = '', forceString }) => {
    const expanded = value.replace(/\$(\$|\w+)/g, (_match, variable) => (variable === '$' ? '$' : ''));
    const escaped = /^\{.*\}$/s.test(expanded) ? expanded : expanded.replace(/(?<!\\),/g, '\\,');
    return [forceString ? '--set-string' : '--set', `${name}=${escaped}`];
  });
  const files = [
    ...valueFiles.map((file) => file.replace(/^\$values/, workspace.repo)),
    ...(inline ? [inlineFile] : []),
  ];
  const args = [
    'template',
    '.',
    '--name-template',
    appName,
    '--namespace',
    namespace,
    ...assignments,
    ...files.flatMap((file) => ['--values', file]),
  ];
  const { status, stdout, stderr } = await workspace.run('helm', args, { cwd: source.path ?? source.chart });
  if (status !== 0) throw new Error(`helm ${args.join(' ')} failed: ${stderr}`);
  return { ...responseOf(parseObjects(stdout)), sourceType: 'Helm', commands: [`helm ${args.join(' ')}`] };
}

/** Go's JSON escapes the characters that matter in HTML. */
export function responseOf(objects) {
  const escapeSign = (sign) => `\\u00${sign.charCodeAt(0).toString(16)}`;
  return {
    manifests: objects.map((object) => JSON.stringify(object).replace(/[<>&]/g, escapeSign)),
    revision: 'c0ffee',
  };
}

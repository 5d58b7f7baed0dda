// Runs the doctor in this process, and applies the corrected YAML that it prints.
import { parse, parseAllDocuments, stringify } from 'yaml';
import { diagnose } from '../../src/tools/doctor/diagnose.ts';
import { examine } from '../../src/tools/doctor/examine.ts';
import { addFile } from '../../src/tools/repository/find.ts';
import { emptySetup } from '../../src/tools/repository/setup.ts';

/** An Application whose `spec` has a project, a destination and the given YAML, which starts at line 8. */
export function application(spec, name = 'shop') {
  const head = `apiVersion: argoproj.io/v1alpha1\nkind: Application\nmetadata:\n  name: ${name}\nspec:\n`;
  return `${head}  project: default\n  destination: { name: in-cluster, namespace: shop }\n${indent(spec, 2)}`;
}

/** An Application whose one source has a repository, a path and the given YAML, which starts at line 11. */
export function withSource(source, rest = '') {
  return application(
    `source:\n  repoURL: https://git.example/apps.git\n  path: chart\n${indent(source, 2)}${indent(rest, 0)}`,
  );
}

/** `text` without its first empty line and its own margin, moved in by `spaces`. */
export function indent(text, spaces) {
  const lines = text.replace(/^\n/, '').trimEnd();
  const margin = /^ */.exec(lines)[0].length;
  return lines ? `${lines.replace(new RegExp(`^ {${margin}}`, 'gm'), ' '.repeat(spaces))}\n` : '';
}

/** `text` is one file, or files by their names. */
export async function diagnosis(text, { ignored, ...knowledge } = {}) {
  const setup = emptySetup();
  for (const [name, content] of Object.entries(typeof text === 'string' ? { 'app.yaml': text } : text)) {
    addFile(setup, name, content);
  }
  if (setup.passedOver.length > 0) throw new Error(`not read: ${JSON.stringify(setup.passedOver)}`);
  return diagnose(setup, await examine(setup, knowledge), ignored);
}

/** Each finding as `LINE ID`. */
export async function found(text, options) {
  return (await diagnosis(text, options)).findings.map(({ line, id }) => `${line} ${id}`);
}

/** `text` after the fix of its first finding has been applied, again and again until none is left. */
export async function cured(text, options, rounds = 8) {
  const [first] = (await diagnosis(text, options)).findings;
  if (!first) return text;
  if (rounds === 0) throw new Error(`${first.id} is not cured by its fix:\n${text}`);
  const { path, yaml, remove = [] } = first.fix;
  const changed = edit(first.fix.document, (document) => {
    if (path) document.setIn(path, document.createNode(Object.values(parse(yaml))[0]));
    for (const each of remove) document.deleteIn(each);
  });
  return cured(changed, options, rounds - 1);
}

function edit({ yaml, index }, change) {
  const documents = parseAllDocuments(yaml.text).filter((document) => document.toJS() !== null);
  change(documents[index]);
  const text = documents.map((document) => stringify(document.toJS())).join('---\n');
  return yaml.host ? edit(yaml.host.document, (outer) => outer.setIn(yaml.host.path, text)) : text;
}

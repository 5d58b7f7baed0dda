// A native Helm source, for the plugin or for the gateway.

import { refOf } from '../../argocd/build-variables.ts';
import { pluginParametersOf, readHelmBlock } from '../../argocd/helm-block.ts';
import { OPTION_PREFIX } from '../../argocd/options.ts';
import type { PluginParameters } from '../../argocd/plugin-parameters.ts';
import { formatJson } from '../../lib/yaml/json.ts';
import { mapAt, scalars } from '../../lib/yaml/value.ts';
import { valueFileIsReference } from '../../syntax/references/markers.ts';
import { type Conversion, pluginBlock, replaceBlock, type Subject, withoutDefaults } from './conversion.ts';
import type { Edit } from './edit.ts';
import { refusal } from './refusal.ts';
import { valuesText } from './values-text.ts';

/** Where the plugin's parameters come from, if not from the field of their own name. */
const FIELD_OF: Record<string, string[]> = { values: ['valuesObject', 'values'], stringParameters: ['parameters'] };

/** Undefined if the source is as the target wants it. */
export function fromHelm(subject: Subject): Conversion | undefined {
  const { source, target, isStable } = subject;
  const block = readHelmBlock(source.at('helm').value);
  const parameters = pluginParametersOf(block);
  if (target === 'gateway' && (!isStable || parameters.stable !== undefined)) return undefined;

  checkFiles(parameters, target);
  if (block.version && !/^v?[34]$/.test(block.version))
    throw refusal(
      'helm.version asks for a Helm that the plugin does not run',
      'Make the chart work with Helm 3 or 4, and remove the field.',
    );
  const notes = block.passCredentials
    ? [
        "passCredentials has no effect on the plugin: give it the logins for a chart's dependencies under helm.repositories",
      ]
    : [];
  const becomesStable = (parameters.stable ?? isStable) && !parameters.fresh?.length;
  if (target === 'gateway') return { edit: addStable(subject), notes, becomesStable };

  const object = source.at('helm', 'valuesObject');
  if (object.exists) {
    const values = object.value ?? {};
    const written = subject.editor.blockAt(object.document.index, object.path);
    parameters.values = valuesText(values, written, subject.isTemplate);
    if (block.values) notes.push('`values` is dropped, since Argo CD ignores it beside valuesObject');
    if (subject.isTemplate && formatJson(values).includes('{{'))
      notes.push("valuesObject becomes text, so what the generators fill in there must have no ' and no line break");
    if ([...scalars(values)].some(([, value]) => value === null))
      notes.push(
        "a null in valuesObject now always removes the chart's default, where `kubectl apply` may have dropped it",
      );
  }
  if (!isStable) parameters.stable ??= false;
  const ordered = inOrderOf(Object.keys(mapAt(source.value, 'helm')), withoutDefaults(parameters));
  return { edit: replaceBlock(source, pluginBlock(subject.plugin, ordered)), notes, becomesStable };
}

function checkFiles({ valueFiles = [], fileParameters = {} }: PluginParameters, target: Subject['target']): void {
  for (const path of [...valueFiles, ...Object.values(fileParameters)].filter((each) => !valueFileIsReference(each))) {
    const [scheme] = /^[a-z][a-z\d+.-]*:\/\//i.exec(path) ?? [];
    if (scheme) {
      throw refusal(
        `a file is named by a URL (${scheme}), and the plugin fetches none`,
        'Commit the file, or refer to it: ref+k8s://, or ref+sops:// in the place of helm-secrets.',
      );
    }
    if (refOf(path) === undefined) continue;
    if (target === 'plugin') {
      throw refusal(
        `${path} is in another source, and Argo CD does not hand those to a plugin`,
        "Use --to gateway, which keeps it. If the file is in the chart's own repository, name it from the root: /PATH.",
      );
    }
    if (/\$\{?ARGOCD_APP_REVISION/.test(path))
      throw refusal(
        `the gateway fetches ${path} before the revision is known`,
        'Use $ARGOCD_APP_SOURCE_TARGET_REVISION.',
      );
  }
}

function addStable({ source }: Subject): Edit {
  const parameters = [{ name: `${OPTION_PREFIX}stable`, value: 'true' }];
  const [helm, list] = [source.at('helm'), source.at('helm', 'parameters')];
  if (list.items().length > 0) return { path: list.path, remove: [], add: parameters };
  if (helm.entries().length === 0) return replaceBlock(source, { helm: { parameters } });
  return { path: helm.path, remove: list.value === undefined ? [] : ['parameters'], add: { parameters } };
}

function inOrderOf(fields: string[], parameters: PluginParameters): PluginParameters {
  const rank = ([name]: [string, unknown]): number =>
    (FIELD_OF[name] ?? [name]).map((field) => fields.indexOf(field)).find((index) => index >= 0) ?? fields.length;
  return Object.fromEntries(Object.entries(parameters).sort((a, b) => rank(a) - rank(b)));
}

// Corrected YAML that moves a source's settings between `helm:` and `plugin:`. A value may be a credential under any
// name, so none is copied unless it plainly is not one.

import { HELM_SETTINGS } from '../../argocd/helm-block.ts';
import { isOption, OPTION_PREFIX, optionNamed } from '../../argocd/options.ts';
import { writeParameters } from '../../argocd/plugin-parameters.ts';
import { mapValues } from '../../lib/yaml/value.ts';
import type { YamlNode } from '../repository/yaml-node.ts';
import { ELIDED, elideText } from './credentials/elide.ts';
import { type Fix, replaceWith } from './finding.ts';

const HARMLESS = /^(true|false|\d{1,3}|v?\d+\.\d+\.\d+|ref\+[\w-]+:\/\/[\w./#+-]+|<path:[\w./#-]+>)$/;

function shownValue({ value }: YamlNode): string {
  return HARMLESS.test(String(value)) ? String(value) : ELIDED;
}

export function asPurserPlugin(source: YamlNode, name: string): Fix {
  const helm = source.at('helm');
  const options = helm.items('parameters').filter((parameter) => isOption(parameter.text('name') ?? ''));
  const byName = (items: YamlNode[], show: (item: YamlNode) => string): Record<string, string> =>
    Object.fromEntries(items.map((item) => [elideText(item.text('name') ?? ''), show(item)]));
  const assignments = (isForced: boolean): Record<string, string> =>
    byName(
      helm
        .items('parameters')
        .filter((it) => !isOption(it.text('name') ?? '') && (it.at('forceString').value === true) === isForced),
      (it) => shownValue(it.at('value')),
    );

  const parameters = [
    ...writeParameters({
      valueFiles: helm.items('valueFiles').map(shownPath),
      values: helm.at('values').exists || helm.at('valuesObject').exists ? ELIDED : undefined,
      parameters: assignments(false),
      stringParameters: assignments(true),
      fileParameters: byName(helm.items('fileParameters'), (it) => shownPath(it.at('path'))),
      ...mapValues(HELM_SETTINGS, ({ kind }, key) =>
        kind === 'list' ? helm.items(key).map(shownPath) : String(helm.at(key).value || '') || undefined,
      ),
    }),
    ...options.flatMap((option) => {
      const [key, value] = [option.text('name')?.slice(OPTION_PREFIX.length) ?? '', shownValue(option.at('value'))];
      return writeParameters({ [key]: optionNamed(key)?.form === 'list' ? [value] : value });
    }),
  ];
  const hasOwn = source.items('plugin', 'parameters').length > 0 && source.text('plugin', 'name') === name;
  const advice = helm.exists
    ? `Remove helm:, and give its settings to Purser's plugin${hasOwn ? ', beside the parameters that it has' : ''}.`
    : "Name Purser's plugin.";
  const fix = replaceWith(advice, source.at('plugin'), parameters.length > 0 ? { name, parameters } : { name });
  return helm.exists ? { ...fix, remove: [helm.path] } : fix;
}

/** `files` are those of other sources, which the plugin was handed. */
export function asNativeHelm(source: YamlNode, files: string[]): Fix {
  const listed = source.items('plugin', 'parameters').find((parameter) => parameter.text('name') === 'valueFiles');
  const valueFiles = listed?.at('array').exists ? listed.items('array').map(shownPath) : files.map(elideText);
  const advice =
    'Keep the file beside the chart. Or replace plugin: by helm:, with the rest of its settings, and let the gateway ' +
    'hand the source to the plugin.';
  const helm = { valueFiles, parameters: [{ name: `${OPTION_PREFIX}stable`, value: 'true' }] };
  return { ...replaceWith(advice, source.at('helm'), helm), remove: [source.at('plugin').path] };
}

/** A URL's query may be a signature. */
function shownPath({ value }: YamlNode): string {
  return elideText(String(value).replace(/^(https?:.*?\?).*/s, `$1${ELIDED}`));
}

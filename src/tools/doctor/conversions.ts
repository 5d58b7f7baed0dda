// Corrected YAML that moves a source's settings between `helm:` and `plugin:`. A value may be a credential under any
// name, so none is copied unless it plainly is not one.

import { isOption, OPTION_PREFIX } from '../../argocd/options.ts';
import type { Value, ValueMap } from '../../lib/yaml/value.ts';
import type { YamlNode } from '../repository/yaml-node.ts';
import { ELIDED, elideText } from './credentials/elide.ts';
import { type Fix, replaceWith } from './finding.ts';

const HARMLESS = /^(true|false|\d{1,3}|v?\d+\.\d+\.\d+|ref\+[\w-]+:\/\/[\w./#+-]+|<path:[\w./#-]+>)$/;
const SAME_NAME = [
  'releaseName',
  'namespace',
  'kubeVersion',
  'ignoreMissingValueFiles',
  'skipCrds',
  'skipTests',
  'skipSchemaValidation',
];

function shownValue({ value }: YamlNode): string {
  return HARMLESS.test(String(value)) ? String(value) : ELIDED;
}

export function asPurserPlugin(source: YamlNode, name: string): Fix {
  const helm = source.at('helm');
  const given = helm.items('parameters');
  const options = given.filter((parameter) => isOption(parameter.text('name') ?? ''));
  const assignments = (isForced: boolean): YamlNode[] =>
    given.filter((it) => !options.includes(it) && (it.at('forceString').value === true) === isForced);
  const array = (key: string): ValueMap[] =>
    helm.items(key).length > 0 ? [{ name: key, array: helm.items(key).map(shownPath) }] : [];
  const map = (key: string, items: YamlNode[], show: (item: YamlNode) => string): ValueMap[] =>
    items.length > 0
      ? [
          {
            name: key,
            map: Object.fromEntries(items.map((it) => [elideText(it.text('name') ?? ''), show(it)])),
          },
        ]
      : [];

  const parameters: Value[] = [
    ...array('valueFiles'),
    ...(helm.at('values').exists || helm.at('valuesObject').exists ? [{ name: 'values', string: ELIDED }] : []),
    ...map('parameters', assignments(false), (it) => shownValue(it.at('value'))),
    ...map('stringParameters', assignments(true), (it) => shownValue(it.at('value'))),
    ...map('fileParameters', helm.items('fileParameters'), (it) => shownPath(it.at('path'))),
    ...array('apiVersions'),
    ...SAME_NAME.filter((key) => helm.at(key).value).map((key) => ({ name: key, string: `${helm.at(key).value}` })),
    ...options.map((option): Value => {
      const [key, value] = [option.text('name')?.slice(OPTION_PREFIX.length) ?? '', shownValue(option.at('value'))];
      return key === 'fresh' ? { name: key, array: [value] } : { name: key, string: value };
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

// Fields that are in the wrong place or have the wrong form. The other checks pass over them, and so does Argo CD.

import { distance } from 'fastest-levenshtein';
import { directorySchema, pluginSchema, sourceSchema } from '../../argocd/application.ts';
import { HELM_FIELDS } from '../../argocd/helm-block.ts';
import { BLOCKS } from '../../argocd/renderer.ts';
import { suggestNearest } from '../../lib/errors/error.ts';
import { isMap } from '../../lib/yaml/value.ts';
import { RULE_SELECTORS } from '../repository/ignore-differences.ts';
import { type DeclarativeSetup, type DeclaredApplication, isTemplated } from '../repository/setup.ts';
import type { YamlNode } from '../repository/yaml-node.ts';
import { type Finding, finding } from './finding.ts';

const RULE_LISTS = ['jsonPointers', 'jqPathExpressions', 'managedFieldsManagers'];
const RULE_KEYS = [...RULE_SELECTORS, ...RULE_LISTS];
const OF_SPEC = ['ignoreDifferences'];
const OF_SOURCE = ['helm', 'plugin'];
const OF_HELM = ['values', 'valuesObject', 'valueFiles', 'parameters'];
/** A later Argo CD may have more fields, so only a near miss of one of these is a fault. */
const FIELDS = {
  spec: words(
    'project source sources destination syncPolicy ignoreDifferences info revisionHistoryLimit sourceHydrator',
  ),
  destination: words('server name namespace'),
  syncPolicy: words('automated syncOptions retry managedNamespaceMetadata'),
  source: Object.keys(sourceSchema.shape),
  helm: Object.keys(HELM_FIELDS),
  kustomize: words(`namePrefix nameSuffix images commonLabels commonAnnotations version namespace replicas patches
    components kubeVersion apiVersions`),
  directory: Object.keys(directorySchema.shape),
  plugin: Object.keys(pluginSchema.shape),
};

export function checkSyntax({ passedOver }: DeclarativeSetup): Finding[] {
  return passedOver
    .filter(({ isBrokenApplication }) => isBrokenApplication)
    .map(({ file, detail, line }) =>
      finding('invalid-yaml', file, undefined, {
        message: `the file holds an Application, and does not parse: ${detail}`,
        line,
        fix: { text: 'Correct the YAML at that line, or just above it.' },
      }),
    );
}

export function checkShape(application: DeclaredApplication): Finding[] {
  const { spec, sources, holder } = application;
  const findings: Finding[] = [];
  const report = (node: YamlNode, message: string, text: string): void => {
    findings.push(finding('malformed-field', node, application, { message, fix: { text } }));
  };
  const wantLists = (parent: YamlNode, keys: string[]): void => {
    for (const key of present(parent, keys)) {
      const node = parent.at(key);
      if (Array.isArray(node.value) || isTemplated(node.text())) continue;
      report(node, `${key} is not a list`, 'Start each of its items with a dash.');
    }
  };
  const refuse = (parent: YamlNode, keys: string[], home: string): void => {
    for (const key of present(parent, keys)) report(parent.at(key), `${key} is in the wrong place`, `Move it ${home}.`);
  };
  const spell = (parent: YamlNode, fields: string[]): void => {
    for (const entry of parent.entries().filter(({ key }) => !fields.includes(`${key}`))) {
      const meant = nearMiss(`${entry.key}`, fields);
      if (meant) report(entry, `there is no field ${entry.key}`, `Did you mean "${meant}"?`);
    }
  };

  spell(spec, FIELDS.spec);
  spell(spec.at('destination'), FIELDS.destination);
  spell(spec.at('syncPolicy'), FIELDS.syncPolicy);
  wantLists(spec, ['sources', 'ignoreDifferences']);
  if (Array.isArray(spec.at('source').value)) report(spec.at('source'), 'source is a list', 'Call it sources.');
  refuse(spec, OF_SOURCE, 'into the source');
  for (const parent of [...sources, spec.at('syncPolicy'), ...(holder.value === spec.value ? [] : [holder])])
    refuse(parent, OF_SPEC, 'beside destination:');
  for (const source of sources) {
    const helm = source.at('helm');
    spell(source, FIELDS.source);
    for (const block of BLOCKS) spell(source.at(block), FIELDS[block]);
    refuse(source, OF_HELM, 'under helm:');
    refuse(helm, ['plugin'], 'beside path: or chart:');
    wantLists(helm, ['parameters', 'valueFiles']);
    wantLists(source.at('plugin'), ['parameters', 'env']);
    const values = helm.text('values');
    if (values && !isTemplated(values) && /^[^#\n]*:/m.test(values) && helm.at('values').embedded().length === 0)
      report(helm.at('values'), 'values is not YAML', 'Correct the YAML.');
  }
  for (const rule of spec.items('ignoreDifferences')) {
    wantLists(rule, RULE_LISTS);
    for (const key of Object.keys(isMap(rule.value) ? rule.value : {}).filter((key) => !RULE_KEYS.includes(key)))
      report(rule.at(key), `a rule has no field ${key}`, suggestNearest(key, RULE_KEYS).trim() || 'Remove it.');
  }
  return findings;
}

function words(text: string): string[] {
  return text.split(/\s+/);
}

function nearMiss(key: string, fields: string[]): string | undefined {
  return fields.find((field) => distance(key.toLowerCase(), field.toLowerCase()) <= (field.length > 5 ? 2 : 1));
}

function present(parent: YamlNode, keys: string[]): string[] {
  return keys.filter((key) => parent.at(key).exists);
}

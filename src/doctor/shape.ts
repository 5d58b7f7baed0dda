// Fields that are in the wrong place or have the wrong form. The other checks pass over them, and so does Argo CD.
import type { Place } from '../applications/place.ts';
import { type Application, isTemplated } from '../applications/setup.ts';
import { suggestNearest } from '../errors/nearest.ts';
import { isMap } from '../yaml/value.ts';
import { type Finding, finding, subjectOf } from './finding.ts';

const RULE_LISTS = ['jsonPointers', 'jqPathExpressions', 'managedFieldsManagers'];
const RULE_KEYS = ['group', 'kind', 'name', 'namespace', ...RULE_LISTS];
const OF_SPEC = ['ignoreDifferences'];
const OF_SOURCE = ['helm', 'plugin'];
const OF_HELM = ['values', 'valuesObject', 'valueFiles', 'parameters'];

export function checkShape(application: Application): Finding[] {
  const { spec, sources, holder } = application;
  const findings: Finding[] = [];
  const report = (place: Place, message: string, text: string): void => {
    findings.push(finding('malformed-field', place, subjectOf(application), { message, fix: { text } }));
  };
  const wantLists = (parent: Place, keys: string[]): void => {
    for (const key of present(parent, keys)) {
      const place = parent.at(key);
      if (Array.isArray(place.value) || isTemplated(place.text())) continue;
      report(place, `${key} is not a list`, 'Start each of its items with a dash.');
    }
  };
  const refuse = (parent: Place, keys: string[], home: string): void => {
    for (const key of present(parent, keys)) report(parent.at(key), `${key} is in the wrong place`, `Move it ${home}.`);
  };

  wantLists(spec, ['sources', 'ignoreDifferences']);
  if (Array.isArray(spec.at('source').value)) report(spec.at('source'), 'source is a list', 'Call it sources.');
  refuse(spec, OF_SOURCE, 'into the source');
  for (const parent of [...sources, spec.at('syncPolicy'), ...(holder.value === spec.value ? [] : [holder])])
    refuse(parent, OF_SPEC, 'beside destination:');
  for (const source of sources) {
    const helm = source.at('helm');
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

function present({ value }: Place, keys: string[]): string[] {
  return isMap(value) ? keys.filter((key) => value[key] !== undefined && value[key] !== null) : [];
}

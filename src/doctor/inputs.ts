// The values that an Application hands to its tool, wherever in the source they are written.
import type { Place } from '../applications/place.ts';
import { inlineValues } from '../applications/recognize.ts';
import { isMap } from '../yaml/value.ts';

export interface Input {
  place: Place;
  /** The names that lead to it, as the chart sees them: `auth`, `password`. */
  names: string[];
  text: string;
}

const INLINE_DOCUMENT = /^(helm_?)?values(object)?$/i;

/** Every scalar of the source's parameters, values, variables and patches. `others` are places that have their own turn. */
export function inputsOf(source: Place, others: readonly Place[]): Input[] {
  const inputs: Input[] = [];

  const add = (place: Place, names: string[]): void => {
    const { value } = place;
    if (others.some((other) => other.value === value)) return;
    if (Array.isArray(value)) for (const item of place.items()) add(item, names);
    else if (isMap(value)) {
      // As in a container's `env`.
      const name = place.at('value').exists ? place.text('name') : undefined;
      for (const entry of place.entries())
        add(entry, [...names, name && entry.key === 'value' ? name : `${entry.key}`]);
    } else if (place.exists) inputs.push({ place, names, text: String(value) });
  };
  const addDocument = (place: Place): void => {
    const documents = place.embedded().filter(({ value }) => typeof value === 'object');
    for (const document of documents.length > 0 ? documents : [place]) add(document, []);
  };
  const addNamed = (list: Place[]): void => {
    for (const entry of list) {
      const name = entry.text('name') ?? '';
      // `env[0].value` is named by the parameter `env[0].name`.
      const label = name.endsWith('].value') && list.find((it) => it.text('name') === `${name.slice(0, -5)}name`);
      const place = entry.at(entry.at('string').exists ? 'string' : 'value');
      if (INLINE_DOCUMENT.test(name)) addDocument(place);
      else add(place, label ? [label.text('value') ?? ''] : splitName(name));
      for (const item of entry.entries('map')) add(item, splitName(String(item.key)));
      add(entry.at('array'), []);
    }
  };

  addNamed(source.items('helm', 'parameters'));
  addDocument(inlineValues(source));
  // Argo CD ignores `values` beside `valuesObject`, but they are in Git all the same.
  if (source.at('helm', 'valuesObject').exists) addDocument(source.at('helm', 'values'));
  add(source.at('helm', 'valueFiles'), []);
  addNamed([...source.items('plugin', 'env'), ...source.items('plugin', 'parameters')]);
  addNamed([...source.items('directory', 'jsonnet', 'extVars'), ...source.items('directory', 'jsonnet', 'tlas')]);
  for (const patch of source.items('kustomize', 'patches')) addDocument(patch.at('patch'));
  add(source.at('kustomize', 'commonAnnotations'), []);
  return inputs;
}

function splitName(name: string): string[] {
  return name.replace(/\[\d+\]/g, '').split(/(?<!\\)\./);
}

import { BLOCKS } from '../../argocd/renderer.ts';
import { applicationSetSpec, type DeclaredApplication } from '../repository/setup.ts';
import type { YamlNode } from '../repository/yaml-node.ts';
import { refusal } from './refusal.ts';

/** Refuses an Application whose source an edit of its `spec` would not change, or not wholly. */
export function checkReach(application: DeclaredApplication): void {
  const { kind, spec } = application;
  if (spec.document.yaml.host)
    throw refusal(
      'the Application stands inside a string',
      'Move those values into valuesObject or a file, and run again.',
    );
  if (kind !== 'ApplicationSet') return;
  const set = applicationSetSpec(application);
  if (/\b(sources?|helm|plugin)\b/.test(set.text('templatePatch') ?? '') || overridesSource(set.at('generators'))) {
    throw refusal(
      'a templatePatch or the template of a generator also sets the source',
      'Change the template and its patches by hand: see docs/migrate.md.',
    );
  }
}

function overridesSource(place: YamlNode): boolean {
  const has = (...path: string[]): boolean => place.at('template', 'spec', ...path).exists;
  if (has('sources') || BLOCKS.some((block) => has('source', block))) return true;
  return [...place.items(), ...place.entries()].some(overridesSource);
}

import { FAILSAFE_SCHEMA, loadAll, YAMLException } from 'js-yaml';

/** The line of the first key that a map has twice. `parseYaml` lets the last one win, as kubectl does. */
export function lineOfDuplicateKey(text: string): number | undefined {
  try {
    loadAll(text, null, { schema: FAILSAFE_SCHEMA });
  } catch (error) {
    if (error instanceof YAMLException && error.reason === 'duplicated mapping key') return error.mark.line + 1;
  }
  return undefined;
}

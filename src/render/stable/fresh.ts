import { basename } from 'node:path';
import { matchesPattern } from '../../access/projects/policy.ts';
import { PurserError } from '../../lib/errors/error.ts';
import { suggestNearest } from '../../lib/errors/nearest.ts';
import { type ChartFile, helmName, isTemplate } from './chart.ts';

/** The templates that the option `fresh` names, by any ending of their path in Helm's `# Source:` lines. */
export function freshTemplates(files: readonly ChartFile[], patterns: readonly string[]): Set<ChartFile> {
  const templates = files.filter(isTemplate);
  return new Set(
    patterns.flatMap((pattern) => {
      const matches = templates.filter((file) => matchesPattern(`*/${pattern}`, `/${helmName(file)}`));
      if (matches.length > 0) return matches;
      const names = templates.map(({ name }) => (pattern.includes('/') ? name : basename(name)));
      const next = `${suggestNearest(pattern, names)}Name a file under templates/.`;
      throw new PurserError('input', `the option fresh names ${pattern}, and the chart has no such template`, next);
    }),
  );
}

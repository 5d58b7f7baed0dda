import { PurserError } from '../errors/error.ts';
import { suggestNearest } from '../errors/nearest.ts';
import { matchesPattern } from '../tenancy/policy.ts';
import { type ChartFile, helmName, isTemplate } from './chart.ts';

/** The templates that the option `fresh` names, by any ending of their path in Helm's `# Source:` lines. */
export function freshTemplates(files: readonly ChartFile[], patterns: readonly string[]): Set<ChartFile> {
  const templates = files.filter(isTemplate);
  return new Set(
    patterns.flatMap((pattern) => {
      const matches = templates.filter((file) => matchesPattern(`*/${pattern}`, `/${helmName(file)}`));
      if (matches.length > 0) return matches;
      const next = `${suggestNearest(
        pattern,
        templates.map(({ name }) => name),
      )}Name it as templates/job.yaml, or use a star.`;
      throw new PurserError('input', `the option fresh names ${pattern}, and the chart has no such template`, next);
    }),
  );
}

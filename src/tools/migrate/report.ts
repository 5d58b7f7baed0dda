import type { Verdict } from './migrate.ts';

type Fate = 'changed' | 'unchanged' | 'refused';

const MOST_NAMES = 20;

/** What a person reads beside the diff. A note that many Applications share is given once, at the end. */
export class Report {
  readonly counts: Record<Fate, number> = { changed: 0, unchanged: 0, refused: 0 };
  readonly #notes = new Map<string, Set<string>>();

  /** `wayToDiffRoot` leads from the working directory to where the diff applies. */
  constructor(
    private readonly writes: boolean,
    private readonly wayToDiffRoot = '',
  ) {}

  /** The lines for one Application. */
  add(verdict: Verdict): string {
    const { subject } = verdict;
    if ('refused' in verdict) {
      this.counts.refused++;
      const reasons = verdict.refused.map(({ message, next, location }) => {
        const place = location.length > 0 ? `  at: ${location.join(' > ')}\n` : '';
        return `  ${message}\n${place}  next: ${next}\n`;
      });
      return `${subject}: refused\n${[...new Set(reasons)].join('')}`;
    }
    const { edits, findings, notes } = verdict;
    this.counts[edits.length > 0 ? 'changed' : 'unchanged']++;
    for (const note of notes)
      this.#notes.set(note, (this.#notes.get(note) ?? new Set()).add(subject.replace(/.* /, '')));
    if (edits.length === 0) return `${subject}: unchanged (${findings.join('; ')})\n`;
    return `${subject}: ${this.writes ? 'changed' : 'to change'}\n${findings.map((line) => `  ${line}\n`).join('')}`;
  }

  summary(): string {
    const { changed, unchanged, refused } = this.counts;
    const notes = [...this.#notes].map(([note, names]) => `notice: ${note}\n  in: ${listed([...names])}\n`);
    const elsewhere = this.wayToDiffRoot && `, or give it to \`git apply\` in the folder ${this.wayToDiffRoot}`;
    const hint = changed > 0 && !this.writes ? ` Add --write to apply the diff${elsewhere || '.'}` : '';
    return `${notes.join('')}${changed} ${this.writes ? 'changed' : 'to change'}, ${unchanged} unchanged, ${refused} refused.${hint}\n`;
  }
}

function listed(names: string[]): string {
  const more = names.length - MOST_NAMES;
  return names.slice(0, MOST_NAMES).join(', ') + (more > 0 ? ` and ${more} more` : '');
}

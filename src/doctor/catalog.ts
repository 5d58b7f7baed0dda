// Every kind of finding. An id never changes, because people silence by it. docs/doctor.md lists the same ids.

export type Severity = 'error' | 'warning' | 'note';

interface Kind {
  severity: Severity;
  /** What goes wrong if nothing is done. */
  why: string;
}

export const CATALOG = {
  'unknown-id': {
    severity: 'warning',
    why: 'A mistyped id silences nothing.',
  },
} as const satisfies Record<string, Kind>;

export type FindingId = keyof typeof CATALOG;

export const FINDING_IDS = Object.keys(CATALOG) as FindingId[];

export function isFindingId(id: string): id is FindingId {
  return Object.hasOwn(CATALOG, id);
}

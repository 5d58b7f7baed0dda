import type { DeclarativeSetup } from '../repository/setup.ts';
import type { Finding } from './finding.ts';
import { Silencer } from './silence.ts';

export interface Diagnosis {
  /** In the order of files and lines. */
  findings: Finding[];
  silenced: number;
  setup: DeclarativeSetup;
  /** The address of the cluster, if one was looked at. */
  cluster?: string;
}

/** Puts findings in order, and takes out those that are silenced, by `ignored` or in the files. */
export function diagnose(
  setup: DeclarativeSetup,
  found: readonly Finding[],
  ignored: readonly string[] = [],
): Diagnosis {
  const silencer = new Silencer(setup, ignored);
  const all = [...found, ...silencer.mistakes];
  const findings = all.filter((finding) => !silencer.silences(finding)).sort(byPosition);
  return { findings, silenced: all.length - findings.length, setup };
}

function byPosition(a: Finding, b: Finding): number {
  if (a.file !== b.file) return a.file < b.file ? -1 : 1;
  return (a.line ?? 0) - (b.line ?? 0);
}

// Narrows down which causes a text depends on, in few runs. A run with some causes varied says one of three things
// about each text: it is as before, so it depends on none of them; it is as with all varied, so it depends on no
// others; or neither.
export interface Suspect<Cause, Run> {
  textIn: (run: Run) => string | undefined;
  /** Filled in by `narrow`. */
  causes: Cause[];
}

export interface Runs<Cause, Run> {
  base: Run;
  allVaried: Run;
  probe: (varied: readonly Cause[]) => Promise<Run>;
}

const PARALLEL_PROBES = 3;
/** A text with more suspects than this is taken to depend on them all, since each would cost a run. */
const MAX_SINGLE_PROBES = 8;

/**
 * Sets the `causes` of each suspect. If a digest stays the same when `a` and `b` are varied, and changes when `c` is,
 * its cause is `c`. `seen` are the causes that are known to show elsewhere.
 */
export async function narrow<Cause, Run>(
  suspects: readonly Suspect<Cause, Run>[],
  causes: readonly Cause[],
  seen: ReadonlySet<Cause>,
  runs: Runs<Cause, Run>,
): Promise<void> {
  const states = suspects.map((suspect) => ({ suspect, possible: [...causes], certain: new Set<Cause>() }));
  const doubtsOf = ({ possible, certain }: (typeof states)[number]): Cause[] =>
    possible.length > 1 ? possible.filter((cause) => !certain.has(cause)) : [];
  const inDoubt = (among = states): Cause[] => {
    const doubts = new Set(among.flatMap(doubtsOf));
    return causes.filter((cause) => doubts.has(cause));
  };

  const learn = (pool: ReadonlySet<Cause>, run: Run): void => {
    for (const state of states) {
      const [text, before, allVaried] = [run, runs.base, runs.allVaried].map(state.suspect.textIn);
      const isCleared = (cause: Cause): boolean =>
        text === before ? pool.has(cause) : text === allVaried && !pool.has(cause);
      state.possible = state.possible.filter((cause) => state.certain.has(cause) || !isCleared(cause));
      const [cause, ...others] = state.possible.filter((each) => pool.has(each));
      if (text !== before && cause && others.length === 0) state.certain.add(cause);
    }
  };
  const test = async (pools: Cause[][]): Promise<void> => {
    const work = async (): Promise<void> => {
      for (let pool = pools.pop(); pool; pool = pools.pop()) learn(new Set(pool), await runs.probe(pool));
    };
    await Promise.all(Array.from({ length: PARALLEL_PROBES }, work));
  };

  // Most texts depend only on causes that show elsewhere, or only on others, and one run tells which.
  const unseen = causes.filter((cause) => !seen.has(cause));
  if (unseen.length > 0 && unseen.length < causes.length && inDoubt().length > 0) await test([unseen]);
  await test(halvings(inDoubt()));
  const nearlyKnown = states.filter((state) => doubtsOf(state).length <= MAX_SINGLE_PROBES);
  const groups = nearlyKnown.map(({ possible }) => possible);
  await test(separately(inDoubt(nearlyKnown), groups));
  for (const { suspect, possible } of states) suspect.causes = possible;
}

/** One pool for each bit of a Gray code. A text's causes mostly come in a row, and neighbours differ in one bit. */
function halvings<Cause>(causes: Cause[]): Cause[][] {
  const bits = causes.length > 1 ? Math.ceil(Math.log2(causes.length)) : 0;
  return Array.from({ length: bits }, (_, bit) => causes.filter((_each, index) => ((index ^ (index >> 1)) >> bit) & 1));
}

/** Pools in which no two causes are suspects for the same text, so that each run settles one for every text. */
function separately<Cause>(causes: Cause[], groups: Cause[][]): Cause[][] {
  const pools: { causes: Cause[]; groups: Set<Cause[]> }[] = [];
  for (const cause of causes) {
    const touched = groups.filter((group) => group.includes(cause));
    const pool = pools.find((each) => !touched.some((group) => each.groups.has(group))) ?? {
      causes: [],
      groups: new Set(),
    };
    if (pool.causes.push(cause) === 1) pools.push(pool);
    for (const group of touched) pool.groups.add(group);
  }
  return pools.map((pool) => pool.causes);
}

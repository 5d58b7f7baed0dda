// `npm test` keeps its repetitions few. With TEST_THOROUGH=1, as in CI, it runs them all.
const IS_THOROUGH = process.env.TEST_THOROUGH === '1';

export function effort({ quick, thorough }) {
  return IS_THOROUGH ? thorough : quick;
}

/** For a suite in which Helm's versions hardly differ. Other suites always run both. */
export const HELMS = effort({ quick: ['helm'], thorough: ['helm', 'helm3'] });

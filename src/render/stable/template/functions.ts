// Helm's template functions whose result does not follow from their arguments alone.

/**
 * `text`, `number`, `shuffle`, `key` and `time` are kept whatever their arguments become. A `hash`, a `certificate` and a
 * `duration` are kept for as long as they fit their arguments.
 */
export type Nature = 'text' | 'number' | 'shuffle' | 'key' | 'time' | 'hash' | 'certificate' | 'duration';

export const DRAWING_FUNCTIONS = new Map<string, { arity: number; nature: Nature }>([
  ['randAlphaNum', { arity: 1, nature: 'text' }],
  ['randAlpha', { arity: 1, nature: 'text' }],
  ['randNumeric', { arity: 1, nature: 'text' }],
  ['randAscii', { arity: 1, nature: 'text' }],
  ['randBytes', { arity: 1, nature: 'text' }],
  ['uuidv4', { arity: 0, nature: 'text' }],
  ['genPrivateKey', { arity: 1, nature: 'key' }],
  ['randInt', { arity: 2, nature: 'number' }],
  ['now', { arity: 0, nature: 'time' }],
  ['shuffle', { arity: 1, nature: 'shuffle' }],
  ['htpasswd', { arity: 2, nature: 'hash' }],
  ['bcrypt', { arity: 1, nature: 'hash' }],
  ['encryptAES', { arity: 2, nature: 'hash' }],
  ['ago', { arity: 1, nature: 'duration' }],
  ['durationRound', { arity: 1, nature: 'duration' }],
  ['genCA', { arity: 2, nature: 'certificate' }],
  ['genCAWithKey', { arity: 3, nature: 'certificate' }],
  ['genSelfSignedCert', { arity: 4, nature: 'certificate' }],
  ['genSelfSignedCertWithKey', { arity: 5, nature: 'certificate' }],
  ['genSignedCert', { arity: 5, nature: 'certificate' }],
  ['genSignedCertWithKey', { arity: 6, nature: 'certificate' }],
]);

/** These format a date, and take the present when it is no date. The number is that argument's position. */
export const DATE_FUNCTIONS = new Map([
  ['date', { arity: 2, dateAt: 1 }],
  ['dateInZone', { arity: 3, dateAt: 1 }],
  ['date_in_zone', { arity: 3, dateAt: 1 }],
  ['htmlDate', { arity: 1, dateAt: 0 }],
  ['htmlDateInZone', { arity: 2, dateAt: 0 }],
]);

/** These list a map in Go's random order. */
export const UNORDERED_FUNCTIONS = ['keys', 'values'];

export const IMPURE_NAMES = [...DRAWING_FUNCTIONS.keys(), ...DATE_FUNCTIONS.keys(), ...UNORDERED_FUNCTIONS];

/** A date function draws only the time. */
export function natureOf(name: string): Nature {
  return DRAWING_FUNCTIONS.get(name)?.nature ?? (DATE_FUNCTIONS.has(name) ? 'time' : 'text');
}

/** Whether a value of this nature is kept only for as long as it fits the arguments of its call. */
export function followsArguments(nature: Nature): boolean {
  return nature === 'hash' || nature === 'certificate' || nature === 'duration';
}

/** Whether a value of this nature costs next to nothing to make. */
export function isCheap(nature: Nature): boolean {
  return nature === 'text' || nature === 'number' || nature === 'shuffle';
}

/** Whether a value of this nature has a syntax of its own, by which it is found in any text. */
export function makesToken(nature: Nature): boolean {
  return nature === 'hash' || nature === 'key' || nature === 'certificate';
}

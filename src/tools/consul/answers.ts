// What Consul's failures mean. The status alone does not tell: a 500 is often final, and a 403 can mean "absent".

export type Verdict =
  /** The object, or the token that asked, is unknown: 403 before Consul 1.15, and mostly 404 since. */
  | 'absent'
  | 'bootstrapped'
  | 'denied'
  | 'acls-disabled'
  /** An election, a restart, another job's write or replication that lags: look again. */
  | 'passing'
  | 'refused';

const OVERTAKEN = /already exists|already in use/i;
const FINAL = /\binvalid [\w ]+:|not a valid|failed to parse|are disabled|is immutable|cannot (be|specify|toggle)/i;

export function judge(status: number, body: string): Verdict {
  if (/bootstrap no longer allowed/i.test(body)) return 'bootstrapped';
  if (/ACL support disabled/i.test(body)) return 'acls-disabled';
  if (status === 404 || (status === 403 && /ACL not found/i.test(body))) return 'absent';
  if (status === 401 || status === 403 || /permission denied/i.test(body)) return 'denied';
  if (status === 408 || status === 429 || status > 500) return 'passing';
  if (status < 500) return 'refused';
  // Faults of the network and of Raft come in too many words to list. Faults of the request come in few.
  return FINAL.test(body) && !OVERTAKEN.test(body) ? 'refused' : 'passing';
}

const LONGEST_QUOTED = 300;

/** Consul's words, without anything that could be a token: a UUID, a JWT, or the `token` that was sent. */
export function quote(body: string, token: string | undefined): string {
  return (token ? body.replaceAll(token, '...') : body)
    .replace(/[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}|eyJ[\w.-]+/gi, '...')
    .replace(/[\s\p{Cc}]+/gu, ' ')
    .trim()
    .slice(0, LONGEST_QUOTED);
}

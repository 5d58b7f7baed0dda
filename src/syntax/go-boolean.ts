/** Go's spellings of true, which Vault's variables and AVP's annotations use. */
export function isTrue(value: unknown): boolean {
  return /^(1|t|T|true|TRUE|True)$/.test(String(value));
}

export function isFalse(value: unknown): boolean {
  return /^(0|f|F|false|FALSE|False)$/.test(String(value));
}

// Next steps that several failures share.

export const HOW_TO_ADD_VAULT =
  'With a settings file, VAULT_ADDR is not read: add Vault under `stores` there. Without one, set VAULT_ADDR.';

export const HOW_TO_WAIT_LONGER =
  'To wait longer, raise timeoutSeconds in the settings file (--config or PURSER_CONFIG).';

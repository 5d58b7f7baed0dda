// Next steps that several failures share.

export const HOW_TO_WAIT_LONGER =
  'To wait longer, raise timeoutSeconds in the settings file (--config or PURSER_CONFIG).';

export const lifecycleSettings = {};

export const storePolicy = {};

export const servicePolicy = {};

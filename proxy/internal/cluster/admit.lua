-- Takes a token from a token bucket. Returns 1 if there was a token, and otherwise 0.
-- This is the generic cell rate algorithm (GCRA), which stores only one timestamp.
--
-- KEYS[1] holds the time at which the bucket will be full again, in microseconds, and
-- expires at that time.
local interval = tonumber(ARGV[1]) -- the time between two tokens, in microseconds
local burst = tonumber(ARGV[2]) -- the size of the bucket, in tokens

local time = redis.call("TIME")
local now = time[1] * 1000000 + time[2]
local full_at = tonumber(redis.call("GET", KEYS[1])) or 0
local refill_time = math.max(0, full_at - now) + interval
if refill_time > burst * interval then
  return 0
end
redis.call("SET", KEYS[1], string.format("%.0f", now + refill_time), "PX", string.format("%.0f", refill_time / 1000 + 1))
return 1

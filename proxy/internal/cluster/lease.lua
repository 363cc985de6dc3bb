-- Leases one instance its max-min fair share of one limit.
--
-- KEYS[1] holds a map of the instances that have a lease, in MessagePack:
--   id -> { when it ends, the instance's limit, its need, what it holds }
-- It returns the share, the fair share, the lowest limit, and the number of holders.
local id, limit, need, held = ARGV[1], tonumber(ARGV[2]), tonumber(ARGV[3]), tonumber(ARGV[4])
local takes_spare, lasts = ARGV[5] == "1", tonumber(ARGV[6])

local time = redis.call("TIME")
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local stored = redis.call("GET", KEYS[1])
local leases = stored and cmsgpack.unpack(stored) or {}

local lowest, others_hold, needs = limit, 0, { need }
for other, lease in pairs(leases) do
  if other == id or lease[1] <= now then
    leases[other] = nil
  else
    lowest = math.min(lowest, lease[2])
    needs[#needs + 1] = lease[3]
    others_hold = others_hold + lease[4]
  end
end

-- The smallest needs are met in full, and the others get the same.
table.sort(needs)
local spare, fair = lowest, need
for i, n in ipairs(needs) do
  local even = spare / (#needs - i + 1)
  if n >= even then
    spare, fair = 0, math.min(need, even)
    break
  end
  spare = spare - n
end
if takes_spare then
  fair = fair + spare / #needs
end
local share = math.max(0, math.min(fair, lowest - others_hold))

-- What an instance gives up stays held until it says so, since this answer may be
-- late or lost. A limit of 0 is a farewell.
if limit > 0 then
  leases[id] = { now + lasts, limit, need, math.max(share, held) }
end
if next(leases) then
  redis.call("SET", KEYS[1], cmsgpack.pack(leases), "PX", lasts)
else
  redis.call("DEL", KEYS[1])
end
return { share, fair, lowest, #needs }

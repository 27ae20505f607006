-- What all the scripts share. scripts.c puts the keys and the constants that it shares in front.
local call, floor, min, max = redis.call, math.floor, math.min, math.max
local time = call('TIME')
local now = time[1] * 1000 + floor(time[2] / 1000)

-- How many dead hosts or ended ops one turn clears away.
local SWEEP_BATCH = 500
local CENTURY_MS = 100 * 366 * 86400000

-- 0 for anything but a whole number that JSON can carry.
local function count_in(text)
  return text and #text < 15 and tonumber(text:match('^%d+$') or 0) or 0
end

local function printable(text, length)
  return ((text or ''):sub(1, length):gsub('[^ -~]', '?'))
end

local function scored_up_to(key, score)
  return call('ZRANGEBYSCORE', key, '-inf', score, 'LIMIT', 0, SWEEP_BATCH)
end

-- Returns the number and the stamp. A revision whose bundle is lost, or whose stamp no push could
-- follow, counts as none, so that the hosts give theirs back.
local function current_revision()
  local held = call('HMGET', state, 'number', 'stamp')
  local number, stamp = count_in(held[1]), count_in(held[2])
  if stamp > now + CENTURY_MS or call('HEXISTS', bundles, number) == 0 then return 0, 0 end
  return number, stamp
end

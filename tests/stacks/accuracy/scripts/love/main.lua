-- A game without a window: a little work in each frame, and two long jobs that come now and then.
local function find_paths(rounds)
    local sum = 0
    for i = 1, rounds do
        sum = sum + (i % 3 == 0 and math.sin(i) or i % 7)
    end
    return sum
end

local function save_game(rounds)
    local hash = 0
    for i = 1, rounds do
        for j = 1, 20 do
            hash = (hash * 31 + i + j) % 1000003
        end
    end
    return hash
end

local function move_actors(count)
    local actors = {}
    for i = 1, count do
        actors[i] = { x = love.math.noise(i / 7), name = ("actor %d"):format(i) }
    end
    table.sort(actors, function(a, b) return a.x < b.x end)
end

local frame = 0
function love.update()
    frame = frame + 1
    move_actors(1000)
    if frame % 60 == 20 then find_paths(5e6) end
    if frame % 60 == 50 then save_game(4e5) end
end

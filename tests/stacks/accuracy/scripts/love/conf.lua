function love.conf(settings)
    for _, module in ipairs({ "audio", "sound", "joystick", "window", "graphics" }) do
        settings.modules[module] = false
    end
end
